#include "core/support/host.h"

#include <sys/mman.h>

#include <benchmark/benchmark.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>
#include <memory>

#include <algorithm>
#include <fstream>
#include <optional>

#include "core/support/text.h"

namespace attnlab {
namespace {

/// The value on the first "key: value" line of a file in /proc.
std::optional<std::string> proc_entry(const char* path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const std::vector<std::string> sides = split(line, ':');
    if (sides.size() == 2 && sides[0] == key) return sides[1];
  }
  return std::nullopt;
}

std::optional<int64_t> leading_number(const std::string& path) {
  int64_t number = 0;
  if (std::ifstream(path) >> number) return number;
  return std::nullopt;
}

}  // namespace

std::string processor_name() {
  utsname system{};
  uname(&system);
  return proc_entry("/proc/cpuinfo", "model name").value_or(system.machine);
}

bool has_matrix_unit() {
  static const bool has_it =
      proc_entry("/proc/cpuinfo", "flags").value_or("").find(" amx_bf16") != std::string::npos ||
      proc_entry("/proc/cpuinfo", "Features").value_or("").find(" sme") != std::string::npos;
  return has_it;
}

int64_t available_memory_bytes() {
  const auto kibibytes = proc_entry("/proc/meminfo", "MemAvailable");
  int64_t bytes =
      kibibytes ? std::stoll(*kibibytes) * 1024 : sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  bytes = std::min(bytes, leading_number("/sys/fs/cgroup/memory.max").value_or(bytes));
  rlimit address_space{};
  getrlimit(RLIMIT_AS, &address_space);
  return static_cast<int64_t>(std::min<rlim_t>(bytes, address_space.rlim_cur));
}

int64_t last_level_cache_bytes() {
  int64_t largest = int64_t{32} << 20;  // a floor, for systems that do not tell
  for (const auto& cache : benchmark::CPUInfo::Get().caches) {
    largest = std::max<int64_t>(largest, cache.size);
  }
  return largest;
}

void prefer_huge_pages(void* memory, std::int64_t bytes) {
  auto room = static_cast<size_t>(bytes);
  if (std::align(huge_page_bytes, huge_page_bytes, memory, room) != nullptr)
    madvise(memory, room, MADV_HUGEPAGE);
}

}  // namespace attnlab

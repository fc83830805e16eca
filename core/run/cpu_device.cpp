#include <chrono>
#include <cstdlib>
#include <cstring>

#include "core/run/device.h"
#include "core/support/error.h"
#include "core/support/host.h"
#include "core/support/parallel_for.h"
#include "core/support/text.h"

namespace attnlab {
namespace {

class CpuDevice final : public Device {
 public:
  const DeviceInfo& info() const override { return info_; }
  int64_t free_bytes() const override { return available_memory_bytes(); }

  Memory allocate(int64_t bytes) override {
    // Huge pages keep a shuffled cache from being a benchmark of the TLB.
    void* memory = nullptr;
    if (posix_memalign(&memory, bytes >= huge_page_bytes ? huge_page_bytes : 256, bytes) != 0) {
      throw Unsupported("cannot allocate {} of host memory", format_bytes(bytes));
    }
    prefer_huge_pages(memory, bytes);
    return {static_cast<std::byte*>(memory), std::free};
  }

  void copy(void* to, const void* from, int64_t bytes) override {
    if (bytes > 0) std::memcpy(to, from, bytes);
  }

  void fill(void* to, std::uint8_t value, int64_t bytes) override { std::memset(to, value, bytes); }
  void* stream() const override { return nullptr; }
  void synchronize() override {}

  double time(const std::function<void()>& work) override {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  // Reads instead of writing, so that no write-backs are left for the timed kernel to pay. Every
  // processor reads all of it, since each may have a last-level cache of its own.
  void evict_caches() override {
    static const int64_t bytes = 3 * last_level_cache_bytes();
    if (!ballast_) {
      ballast_ = allocate(bytes);
      fill(ballast_.get(), 1, bytes);
    }
    const volatile std::byte* const lines = ballast_.get();
    parallel_for(hardware_threads(), hardware_threads(), [&](int64_t, int) {
      for (int64_t at = 0; at < bytes; at += 64) [[maybe_unused]] const std::byte read = lines[at];
    });
  }

  std::optional<Counters> take_counters() override { return std::nullopt; }

 private:
  DeviceInfo info_{DeviceKind::cpu, processor_name(), ATTNLAB_COMPILER};
  Memory ballast_;
};

}  // namespace

Device& cpu_device() {
  static CpuDevice device;
  return device;
}

}  // namespace attnlab

#include "emulator/fault.h"

#include <cxxabi.h>
#include <fmt/format.h>

#include <cstdlib>
#include <memory>

namespace attnlab::emulator {
namespace {

/// In the order of `FaultKind`.
constexpr std::string_view fault_names[] = {"out-of-bounds access", "misaligned access",
                                            "shared-memory race",   "global-memory race",
                                            "copy in flight",       "wgmma in flight",
                                            "missing fence",        "mbarrier misuse",
                                            "divergent barrier",    "deadlock",
                                            "instruction limit",    "illegal operand",
                                            "failed assertion",     "trap"};
static_assert(std::size(fault_names) == size_t(FaultKind::trap) + 1);

}  // namespace

std::string to_string(Dim3 point) { return fmt::format("({},{},{})", point.x, point.y, point.z); }

std::string demangle(std::string_view symbol) {
  std::string name(symbol);
  // Without this prefix, a C name such as `f` would be read as a type.
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, void (*)(void*)> readable(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return readable ? readable.get() : name;
}

std::string short_name(std::string_view symbol) {
  constexpr size_t readable = 120;
  std::string name = demangle(symbol);
  for (int deepest = 3; deepest >= 0 && name.size() > readable; --deepest) {
    std::string shorter;
    int depth = 0;
    for (const char c : name) {
      if ((c == '>' || c == ')') && --depth == deepest) shorter += "...";
      if (depth <= deepest) shorter += c;
      if (c == '<' || c == '(') ++depth;
    }
    name = shorter;
  }
  return name.size() > readable ? name.substr(0, readable) + "..." : name;
}

std::string_view to_string(FaultKind kind) { return fault_names[size_t(kind)]; }

std::string to_string(const FaultReport& report) {
  return fmt::format("{} in {}, block {}, thread {}, at {}: {}", to_string(report.kind),
                     report.kernel, to_string(report.block), to_string(report.thread),
                     report.source, report.detail);
}

}  // namespace attnlab::emulator

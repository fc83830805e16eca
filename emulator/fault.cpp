#include "emulator/fault.h"

#include <cxxabi.h>
#include <fmt/format.h>

#include <cstdlib>
#include <memory>

namespace attnlab::emulator {
namespace {

/// In the order of `FaultKind`.
constexpr std::string_view fault_names[] = {"out-of-bounds access",
                                            "misaligned access",
                                            "shared-memory race",
                                            "copy in flight",
                                            "wgmma in flight",
                                            "missing fence",
                                            "mbarrier misuse",
                                            "divergent barrier",
                                            "deadlock",
                                            "instruction limit",
                                            "illegal operand",
                                            "failed assertion",
                                            "trap"};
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

Fault::Fault(FaultKind kind, const FaultSite& site, std::string_view detail)
    : std::runtime_error(fmt::format("{} in {}, block {}, thread {}, at {}: {}",
                                     fault_names[size_t(kind)], demangle(site.kernel),
                                     to_string(site.block), to_string(site.thread), site.source,
                                     detail)),
      kind_(kind) {}

}  // namespace attnlab::emulator

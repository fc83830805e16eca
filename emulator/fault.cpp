#include "emulator/fault.h"

#include <cxxabi.h>
#include <fmt/format.h>

#include <cstdlib>
#include <memory>

namespace attnlab::emulator {
namespace {

std::string_view fault_name(FaultKind kind) {
  switch (kind) {
    case FaultKind::out_of_bounds:
      return "out-of-bounds access";
    case FaultKind::misaligned:
      return "misaligned access";
    case FaultKind::race:
      return "shared-memory race";
    case FaultKind::copy_in_flight:
      return "copy in flight";
    case FaultKind::product_in_flight:
      return "wgmma in flight";
    case FaultKind::missing_fence:
      return "missing fence";
    case FaultKind::mbarrier_misuse:
      return "mbarrier misuse";
    case FaultKind::divergent_barrier:
      return "divergent barrier";
    case FaultKind::deadlock:
      return "deadlock";
    case FaultKind::instruction_limit:
      return "instruction limit";
    case FaultKind::illegal_operand:
      return "illegal operand";
    case FaultKind::failed_assertion:
      return "failed assertion";
    case FaultKind::trap:
      break;
  }
  return "trap";
}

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
    : std::runtime_error(fmt::format("{} in {}, block {}, thread {}, at {}: {}", fault_name(kind),
                                     demangle(site.kernel), to_string(site.block),
                                     to_string(site.thread), site.source, detail)),
      kind_(kind) {}

}  // namespace attnlab::emulator

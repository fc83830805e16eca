#include "emulator/instructions/family.h"

#include <fmt/format.h>

#include <unordered_map>
#include <utility>

namespace attnlab::emulator {
namespace {

std::unordered_multimap<std::string_view, Opcode> collect_opcodes() {
  std::unordered_multimap<std::string_view, Opcode> opcodes;
  for (const auto family :
       {async_copy_family, atomic_family, barrier_family, bits_family, bulk_copy_family,
        compare_family, control_family, convert_family, floating_family, half_family,
        integer_family, library_call_family, load_store_family, matrix_move_family, mbarrier_family,
        mma_family, move_family, warp_exchange_family, warpgroup_family}) {
    for (const Opcode& opcode : family()) opcodes.emplace(opcode.name, opcode);
  }
  return opcodes;
}

std::string_view without_last_modifier(std::string_view opcode) {
  const size_t dot = opcode.rfind('.');
  return opcode.substr(0, dot == std::string_view::npos ? 0 : dot);
}

std::optional<Type> last_type_of(std::string_view opcode) {
  for (; !opcode.empty(); opcode = without_last_modifier(opcode)) {
    if (const auto type = type_named(opcode.substr(opcode.rfind('.') + 1))) return type;
  }
  return std::nullopt;
}

}  // namespace

const Opcode& find_opcode(std::string_view opcode) {
  // Never destroyed: a program may launch kernels from its own static destructors.
  static const auto& opcodes = *new auto(collect_opcodes());
  const std::optional<Type> type = last_type_of(opcode);
  for (std::string_view name = opcode; !name.empty(); name = without_last_modifier(name)) {
    const auto [first, last] = opcodes.equal_range(name);
    for (auto entry = first; entry != last; ++entry) {
      const Opcode& candidate = entry->second;
      if (!candidate.types || (type && candidate.types->has(*type))) return candidate;
    }
    if (first != last) throw CodeError(fmt::format("{}: unsupported type", opcode));
  }
  throw CodeError(fmt::format("{}: unknown instruction", opcode));
}

Execute in_sequence(Execute first, Execute second) {
  return [first = std::move(first), second = std::move(second)](Warp& warp) {
    first(warp);
    second(warp);
  };
}

}  // namespace attnlab::emulator

#include "emulator/instructions/family.h"
#include <fmt/format.h>
#include <unordered_map>
#include <utility>
#include "emulator/machine/cluster.h"

namespace attnlab::emulator {
namespace {

std::unordered_multimap<std::string_view, Opcode> collect_opcodes() {
  std::unordered_multimap<std::string_view, Opcode> opcodes;
  for (const auto family :
       {async_copy_family, atomic_family,      barrier_family,       bits_family,
        bulk_copy_family,  compare_family,     control_family,       convert_family,
        floating_family,   half_family,        integer_family,       library_call_family,
        load_store_family, matrix_move_family, mbarrier_family,      mma_family,
        move_family,       tensor_map_family,  warp_exchange_family, warpgroup_family}) {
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

size_t take_cache_hints(Decoder& decoder) {
  decoder.take_any({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  decoder.take_any({"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last",
                    "L1::no_allocate"});
  decoder.take_any({"L2::evict_normal", "L2::evict_first", "L2::evict_last"});
  decoder.take_any({"L2::64B", "L2::128B", "L2::256B"});
  if (!decoder.take("L2::cache_hint")) return decoder.operand_count();
  if (decoder.operand_count() == 0) decoder.refuse("too few operands");
  decoder.source(decoder.operand_count() - 1, Type::b64);
  return decoder.operand_count() - 1;
}

bool take_scope(Decoder& decoder) {
  return decoder.take_any({"cta", "cluster", "gpu", "gl", "sys"}).value_or(2) >= 2;
}

void fence(Warp& warp, bool reaches_far) {
  warp.cluster().ordering().fence(warp.id());
  GlobalRaces* races = warp.cluster().global_races();
  if (reaches_far && races != nullptr) races->fence(warp.thread(0));
}

Semantics take_semantics(Decoder& decoder) {
  const bool reaches_far = take_scope(decoder);
  if (decoder.take_any({"release", "acq_rel"}))
    return {.strong = true, .releases = true, .reaches_far = reaches_far};
  if (decoder.take_any({"volatile", "relaxed", "acquire"})) return {.strong = true};
  decoder.take("weak");
  return {};
}

void Semantics::before_write(Warp& warp) const {
  if (releases) fence(warp, reaches_far);
  if (strong) warp.cluster().ordering().publish(warp.id());
}

void Semantics::after_read(Warp& warp) const {
  if (strong) warp.cluster().ordering().observe(warp.id());
}

}  // namespace attnlab::emulator

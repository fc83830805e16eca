#include "emulator/decode/layout.h"

#include <algorithm>

namespace attnlab::emulator {
namespace {

[[noreturn]] void refuse_variable(const Variable& variable, const std::string& reason) {
  throw CodeError(reason + ", at line " + std::to_string(variable.line) + " of the PTX");
}

}  // namespace

Register Layout::fresh_register(bool wide) {
  const Register place{program_.register_rows, wide};
  program_.register_rows += wide ? 2 : 1;
  return place;
}

Register Layout::temporary_register(bool wide) {
  std::vector<Register>& spare = spare_[int(wide)];
  if (spare.empty()) return fresh_register(wide);
  const Register place = spare.back();
  spare.pop_back();
  return place;
}

Register Layout::constant(uint64_t value, bool wide) {
  const auto [entry, added] = constants_.try_emplace({wide ? value : uint32_t(value), wide});
  if (added) program_.constants.push_back({entry->second = fresh_register(wide), value});
  return entry->second;
}

Register Layout::special(ReadSpecial read, bool wide) {
  for (const Program::Special& special : program_.specials) {
    if (special.read == read && special.place.wide == wide) return special.place;
  }
  program_.specials.push_back({fresh_register(wide), read});
  return program_.specials.back().place;
}

Placement Layout::place_kernel_parameter(const Variable& parameter) {
  const uint64_t offset = align_up(program_.parameter_bytes(), parameter.alignment);
  if (offset + parameter.size > 32764)
    refuse_variable(parameter, "parameters have at most 32764 bytes");
  program_.parameters.push_back({offset, parameter.size});
  return {Space::parameter, offset};
}

Placement Layout::place(const Variable& variable) {
  if (variable.space == Space::shared) {
    if (variable.size == 0) return {Space::shared};
    const auto [entry, added] = shared_offsets_.try_emplace(
        variable.name.data(), program_.next_shared_offset(variable.alignment));
    if (added) program_.shared_variables.push_back({entry->second, variable.size});
    return {Space::shared, entry->second};
  }
  if (variable.space != Space::local && variable.space != Space::parameter) {
    refuse_variable(variable, "a global or constant variable inside a function is not supported");
  }
  constexpr uint64_t max_local_bytes = 512 << 10;
  const uint64_t offset = align_up(stack_top_, variable.alignment);
  stack_top_ = offset + variable.size;
  if (stack_top_ > max_local_bytes)
    refuse_variable(variable, "a thread has at most 512 KiB of local memory");
  program_.local_bytes = std::max(program_.local_bytes, stack_top_);
  return {Space::local, offset};
}

std::optional<Placement> Layout::place_module_variable(std::string_view name) {
  const auto found = module_.syntax.variables.find(name);
  if (found == module_.syntax.variables.end()) return std::nullopt;
  const Variable& variable = found->second;
  if (variable.space == Space::shared) return place(variable);
  return Placement{variable.space, module_.allocations.at(name)->address()};
}

}  // namespace attnlab::emulator

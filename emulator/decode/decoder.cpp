#include "emulator/decode/decoder.h"

#include <fmt/format.h>

#include <algorithm>

#include "emulator/decode/frame.h"

namespace attnlab::emulator {
namespace {

using Kind = Operand::Kind;

std::optional<Placement> placement_of(Frame& frame, const Operand& operand) {
  if (operand.kind == Kind::variable) return frame.variable(operand.value);
  if (operand.kind == Kind::symbol) return frame.layout().place_module_variable(operand.name);
  return std::nullopt;
}

}  // namespace

Decoder::Decoder(Frame& frame, const Statement& statement, std::string_view name)
    : frame_(frame), statement_(statement) {
  for (std::string_view rest = statement.opcode.substr(name.size()); !rest.empty();) {
    modifiers_.push_back(rest.substr(1, rest.find('.', 1) - 1));
    rest.remove_prefix(modifiers_.back().size() + 1);
  }
}

bool Decoder::take(std::string_view modifier) {
  const auto found = std::find(modifiers_.begin(), modifiers_.end(), modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

std::optional<int> Decoder::take_any(Names choices) {
  for (const std::string_view& choice : choices) {
    if (take(choice)) return int(&choice - choices.begin());
  }
  return std::nullopt;
}

int Decoder::take_one(Names choices) {
  if (const std::optional<int> choice = take_any(choices)) return *choice;
  std::string list;
  for (const std::string_view choice : choices) list += fmt::format(" .{}", choice);
  refuse("it needs one of" + list);
}

Type Decoder::take_type(TypeSet allowed) {
  for (const std::string_view modifier : modifiers_) {
    const std::optional<Type> type = type_named(modifier);
    if (!type) continue;
    if (!allowed.has(*type)) refuse(fmt::format("unsupported type .{}", modifier));
    take(modifier);
    return *type;
  }
  refuse("its type is missing or unknown");
}

Space Decoder::take_space() {
  for (const std::string_view modifier : modifiers_) {
    if (const std::optional<Space> space = space_named(modifier)) {
      take(modifier);
      return *space;
    }
  }
  return Space::generic;
}

const Operand& Decoder::operand(size_t index) {
  if (index >= operand_count()) refuse("too few operands");
  operands_used_ = std::max(operands_used_, index + 1);
  return statement_.operands[index];
}

Register Decoder::read(const Operand& operand, bool wide) {
  Layout& layout = frame_.layout();
  if (operand.kind == Kind::reg)
    return use_.reads.emplace_back(frame_.use_register(operand.value, false));
  if (operand.kind <= Kind::float64) return layout.constant(operand.literal_bits(wide), wide);
  if (const std::optional<Placement> placed = placement_of(frame_, operand)) {
    if (placed->address) return layout.constant(*placed->address, wide);
    return layout.special(read_dynamic_shared_offset, wide);
  }
  if (operand.kind != Kind::symbol) refuse("an operand is not a value");
  const ReadSpecial special = special_register_named(operand.name);
  if (special == nullptr) refuse(fmt::format("unknown or unsupported name {}", operand.name));
  return layout.special(special, wide);
}

Register Decoder::written(const Operand& operand, bool wide) {
  if (operand.kind == Kind::sink) return scratch(wide);
  if (operand.kind != Kind::reg) refuse("a destination is not a declared register");
  return use_.writes.emplace_back(frame_.use_register(operand.value, !statement_.guard));
}

Register Decoder::checked(Register place, Type type, Width width) const {
  const bool wide = bit_width(type) == 64;
  if (place.wide != wide && (wide || width == exact)) refuse("a register has the wrong size");
  return place;
}

Register Decoder::source(const Operand& operand, Type type) {
  if (operand.negated || operand.offset != 0) refuse("an operand is an expression");
  return checked(read(operand, bit_width(type) == 64), type, exact);
}

Register Decoder::destination(size_t index, Type type) {
  const Operand& whole = operand(index);
  const Operand& first = whole.kind == Kind::pair ? whole.items[0] : whole;
  return checked(written(first, bit_width(type) == 64), type, exact);
}

std::optional<Register> Decoder::second_destination() {
  if (operand(0).kind != Kind::pair) return std::nullopt;
  return checked(written(operand(0).items[1], false), Type::pred, exact);
}

std::vector<Operand> Decoder::elements(size_t index, size_t count) {
  const Operand& whole = operand(index);
  std::vector<Operand> items = whole.kind == Kind::list ? whole.items : std::vector{whole};
  if (items.size() != count) refuse(fmt::format("operand {} needs {} elements", index + 1, count));
  return items;
}

std::vector<Register> Decoder::sources(size_t index, Type type, size_t count, Width width) {
  std::vector<Register> places;
  for (const Operand& item : elements(index, count)) {
    places.push_back(checked(read(item, bit_width(type) == 64), type, width));
  }
  return places;
}

std::vector<Register> Decoder::destinations(size_t index, Type type, size_t count, Width width) {
  std::vector<Register> places;
  for (const Operand& item : elements(index, count)) {
    places.push_back(checked(written(item, bit_width(type) == 64), type, width));
  }
  return places;
}

std::vector<Register> Decoder::lent_registers(size_t index, size_t count) {
  use_.lends = true;
  std::vector<Register> places;
  for (const Operand& item : elements(index, count)) {
    if (item.kind != Kind::reg) refuse("an element is not a declared register");
    places.push_back(checked(frame_.use_register(item.value, false), Type::b32, exact));
  }
  return places;
}

bool Decoder::is_never_read(size_t index) {
  const auto is_read = [&](const Operand& each) {
    return each.kind == Kind::reg && frame_.may_be_read(each.value);
  };
  return !is_read(operand(index)) && std::ranges::none_of(operand(index).items, is_read);
}

bool Decoder::is_predicate(size_t index) {
  return operand(index).kind == Kind::reg && frame_.type_of(operand(index).value) == Type::pred;
}

Predicate Decoder::predicate(const Operand& operand) {
  return {checked(read(operand, false), Type::pred, exact), operand.negated};
}

MemoryOperand Decoder::memory(size_t index, Space space) {
  const Operand& whole = operand(index);
  if (whole.kind != Kind::address || whole.items.size() != 1) refuse("an address is malformed");
  const Operand& base = whole.items[0];
  const std::optional<Placement> placed = placement_of(frame_, base);
  if (placed) {
    space = placed->space;
  } else if (space == Space::parameter && !frame_.in_kernel()) {
    space = Space::local;
  }
  return {space, {read(base, true), base.offset}, placed.has_value()};
}

uint64_t Decoder::local_offset(const Operand& operand) const {
  const std::optional<Placement> placed = placement_of(frame_, operand);
  if (!placed || placed->space != Space::local) refuse("arguments must be .param variables");
  return placed->address.value_or(0);
}

uint64_t Decoder::integer(size_t index) {
  if (operand(index).kind != Kind::integer) refuse("an operand must be an integer literal");
  return operand(index).value;
}

Register Decoder::constant(uint64_t value, bool wide) {
  return frame_.layout().constant(value, wide);
}

Register Decoder::scratch(bool wide) { return frame_.layout().fresh_register(wide); }

uint32_t Decoder::label(const Operand& operand) {
  if (operand.kind != Kind::label) refuse(fmt::format("unknown label {}", operand.name));
  return flow_.labels.emplace_back(frame_.label(operand.value));
}

std::optional<uint32_t> Decoder::return_label() {
  if (frame_.in_kernel()) return std::nullopt;
  return flow_.labels.emplace_back(frame_.end_label());
}

void Decoder::refuse(std::string_view reason) const {
  throw CodeError(fmt::format("{}: {}", statement_.opcode, reason));
}

void Decoder::finish() const {
  if (!modifiers_.empty()) refuse(fmt::format("unknown modifier .{}", modifiers_.front()));
  if (operands_used_ != operand_count()) refuse("too many operands");
}

}  // namespace attnlab::emulator

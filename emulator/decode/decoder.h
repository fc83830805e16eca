#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>
#include "emulator/machine/program.h"
#include "emulator/ptx/syntax.h"

namespace attnlab::emulator {

class Frame;

/// Where control may go after a statement.
struct Flow {
  std::vector<uint32_t> labels;
  bool falls_through = true;
  bool ends_basic_block = false;
};

struct MemoryOperand {
  Space space;
  Address address;
  /// A variable and a fixed offset, so the same in every lane.
  bool named;
};

/// One statement, as an instruction family sees it. The family takes each modifier and operand
/// that it understands; whatever it leaves is an error, so nothing is silently ignored.
class Decoder {
 public:
  using Names = std::initializer_list<std::string_view>;

  /// `name` is the part of the opcode that is not modifiers.
  Decoder(Frame& frame, const Statement& statement, std::string_view name);

  bool take(std::string_view modifier);
  /// The position in `choices` of the one that was there.
  std::optional<int> take_any(Names choices);
  int take_one(Names choices);
  void take_all(Names required) {
    for (const std::string_view modifier : required) take_one({modifier});
  }
  /// Takes the first type among the remaining modifiers.
  Type take_type(TypeSet allowed);
  /// Generic if none is named.
  Space take_space();

  size_t operand_count() const { return statement_.operands.size(); }
  const Operand& operand(size_t index);

  /// A register of the type's width. Literals and symbols become registers.
  Register source(size_t index, Type type) { return source(operand(index), type); }
  Register source(const Operand& operand, Type type);
  Register destination(size_t index, Type type);
  /// These take `{a, b, ...}` or one plain operand. Loads, stores and conversions allow registers
  /// wider than their type: they pass `at_least`, and use Warp::get and Warp::set.
  enum Width { exact, at_least };
  std::vector<Register> sources(size_t index, Type type, size_t count, Width width = exact);
  std::vector<Register> destinations(size_t index, Type type, size_t count, Width width = exact);
  /// 32-bit registers that the instruction goes on using after it has been issued.
  std::vector<Register> lent_registers(size_t index, size_t count);
  /// The `p` of a first operand `d|p`.
  std::optional<Register> second_destination();

  /// Whether the function never reads the registers of this destination.
  bool is_never_read(size_t index);
  bool is_predicate(size_t index);
  Predicate predicate(size_t index) { return predicate(operand(index)); }
  Predicate predicate(const Operand& operand);
  /// If the address names a variable, the result has that variable's space instead of `space`.
  MemoryOperand memory(size_t index, Space space);
  /// A parameter of a call, which lies in local memory.
  uint64_t local_offset(const Operand& operand) const;
  uint64_t integer(size_t index);
  Register constant(uint64_t value, bool wide = false);
  Register scratch(bool wide = false);

  uint32_t label(const Operand& operand);
  /// Where `ret` goes; a kernel has none.
  std::optional<uint32_t> return_label();
  Flow& flow() { return flow_; }
  RegisterUse& register_use() { return use_; }

  [[noreturn]] void refuse(std::string_view reason) const;
  /// Refuses what has not been taken.
  void finish() const;

 private:
  Register read(const Operand& operand, bool wide);
  Register written(const Operand& operand, bool wide);
  Register checked(Register place, Type type, Width width) const;
  std::vector<Operand> elements(size_t index, size_t count);

  Frame& frame_;
  const Statement& statement_;
  std::vector<std::string_view> modifiers_;
  size_t operands_used_ = 0;
  Flow flow_;
  RegisterUse use_;
};

/// How to read a special register that is fixed for a thread's life, or null for any other name.
ReadSpecial special_register_named(std::string_view name);

uint64_t read_dynamic_shared_offset(const Warp& warp, int lane);

}  // namespace attnlab::emulator

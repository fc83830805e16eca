#pragma once

#include <optional>
#include <vector>

#include "emulator/decode/layout.h"
#include "emulator/ptx/syntax.h"

namespace attnlab::emulator {

/// One copy of a function in a program: where its registers, variables and labels went.
class Frame {
 public:
  /// `signature` says where the results are, then the parameters.
  Frame(Layout& layout, const Body& body, std::vector<Placement> signature, uint32_t first_label);

  Layout& layout() const { return layout_; }
  bool in_kernel() const { return first_label_ == 0; }
  uint32_t label(uint64_t index) const { return first_label_ + index; }
  /// One more label than the body has, which stands after its last statement.
  uint32_t end_label() const { return label(body_.labels.size()); }
  Placement variable(uint64_t index) const { return variables_[index]; }
  Type type_of(uint64_t register_index) const { return body_.registers[register_index]; }

  /// False only for a register that nothing but `mov` and `atom` names, as their destination.
  bool may_be_read(uint64_t register_index) const { return usages_[register_index].may_be_read; }

  /// `overwrites`: the statement sets the register in every lane that reaches it.
  Register use_register(uint64_t index, bool overwrites);
  void finish_statement(uint32_t statement);

 private:
  /// A temporary register's row is recycled after its last use. A register is temporary if it is
  /// written before it is read, no label lies among its uses, and it is not lent to a `wgmma`.
  struct Usage {
    std::optional<Register> place;
    std::optional<uint32_t> first;
    uint32_t last = 0;
    bool temporary = true, may_be_read = false;
  };

  Layout& layout_;
  const Body& body_;
  std::vector<Placement> variables_;
  uint32_t first_label_;
  std::vector<Usage> usages_;
};

}  // namespace attnlab::emulator

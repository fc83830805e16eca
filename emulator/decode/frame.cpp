#include "emulator/decode/frame.h"

#include <algorithm>
#include <utility>

namespace attnlab::emulator {
namespace {

/// From operand `first` on.
template <class Visit>
void for_each_register(const Statement& statement, Visit visit, size_t first = 0) {
  const auto visit_scalar = [&](const Operand& operand) {
    if (operand.kind == Operand::Kind::reg) visit(operand.value);
  };
  if (statement.guard) visit_scalar(*statement.guard);
  for (size_t index = first; index < statement.operands.size(); ++index) {
    visit_scalar(statement.operands[index]);
    for (const Operand& item : statement.operands[index].items) {
      visit_scalar(item);
      for (const Operand& inner : item.items) visit_scalar(inner);
    }
  }
}

}  // namespace

Frame::Frame(Layout& layout, const Body& body, std::vector<Placement> signature,
             uint32_t first_label)
    : layout_(layout),
      body_(body),
      variables_(std::move(signature)),
      first_label_(first_label),
      usages_(body.registers.size()) {
  while (variables_.size() < body.variables.size()) {
    variables_.push_back(layout.place(body.variables[variables_.size()]));
  }
  for (uint32_t index = 0; index < body.statements.size(); ++index) {
    const std::string_view opcode = body.statements[index].opcode;
    const bool lends = opcode.starts_with("wgmma");
    for_each_register(
        body.statements[index], [&](uint64_t number) { usages_[number].may_be_read = true; },
        opcode.starts_with("mov.") || opcode.starts_with("atom.") ? 1 : 0);
    for_each_register(body.statements[index], [&](uint64_t number) {
      Usage& usage = usages_[number];
      // A register that its first statement names twice may be read before it is written.
      // A `wgmma` may still use its registers when a loop has come round to their rows' other uses.
      if (usage.first == index || lends) usage.temporary = false;
      usage.first = usage.first.value_or(index);
      usage.last = index;
    });
  }
  for (Usage& usage : usages_) {
    const auto label = std::upper_bound(body.labels.begin(), body.labels.end(), usage.first);
    if (label != body.labels.end() && *label <= usage.last) usage.temporary = false;
  }
}

Register Frame::use_register(uint64_t index, bool overwrites) {
  Usage& usage = usages_[index];
  if (!usage.place) {
    const bool wide = bit_width(body_.registers[index]) == 64;
    usage.temporary = usage.temporary && overwrites;
    usage.place = usage.temporary ? layout_.temporary_register(wide) : layout_.fresh_register(wide);
  }
  return *usage.place;
}

void Frame::finish_statement(uint32_t statement) {
  for_each_register(body_.statements[statement], [&](uint64_t number) {
    Usage& usage = usages_[number];
    if (usage.last == statement && usage.place && std::exchange(usage.temporary, false)) {
      layout_.recycle(*usage.place);
    }
  });
}

}  // namespace attnlab::emulator

#include "emulator/ptx/declarations.h"

#include <algorithm>
#include <bit>
#include <charconv>

namespace attnlab::emulator {
namespace {

constexpr uint64_t max_variable_bytes = uint64_t{1} << 36;

/// `0f3F800000`, `0d3FF0000000000000` or `1.0`.
std::optional<Operand> float_literal(const Lexer& lexer) {
  const std::string_view text = lexer.peek();
  const char* end = text.data() + text.size();
  const char marker = text.size() > 2 && text[0] == '0' ? char(text[1] | ' ') : '\0';
  Operand literal{.kind = marker == 'f' ? Operand::Kind::float32 : Operand::Kind::float64};
  std::from_chars_result parsed{};
  if (marker == 'f' || marker == 'd') {
    parsed = std::from_chars(text.data() + 2, end, literal.value, 16);
  } else if (text.find('.') != std::string_view::npos) {
    double number = 0;
    parsed = std::from_chars(text.data(), end, number);
    literal.value = std::bit_cast<uint64_t>(number);
  } else {
    return std::nullopt;
  }
  if (parsed.ec != std::errc() || parsed.ptr != end) lexer.fail("a number");
  return literal;
}

Operand parse_literal(Lexer& lexer) {
  const bool negative = lexer.accept("-");
  if (std::optional<Operand> literal = float_literal(lexer)) {
    lexer.next();
    literal->value ^= uint64_t{negative} << (literal->kind == Operand::Kind::float32 ? 31 : 63);
    return *literal;
  }
  const uint64_t magnitude = lexer.integer();
  return {.value = negative ? 0 - magnitude : magnitude};
}

void parse_attributes(Lexer& lexer, Variable& variable) {
  uint64_t elements = 1;
  while (lexer.peek().starts_with('.')) {
    if (lexer.accept(".align")) {
      variable.alignment = lexer.integer();
      if (!std::has_single_bit(variable.alignment) || variable.alignment > max_variable_bytes)
        lexer.fail("a power of two before");
    } else if (lexer.accept(".attribute")) {
      for (const char* token : {"(", ".managed", ")"}) lexer.expect(token);
      variable.managed = true;
    } else if (lexer.accept(".ptr")) {
      // The space and alignment that follow describe what the parameter points at.
      while (lexer.peek().starts_with('.') || lexer.at_number()) lexer.next();
    } else if (lexer.peek() == ".v2" || lexer.peek() == ".v4") {
      elements = lexer.next()[2] - '0';
    } else {
      const std::optional<Type> type = type_named(lexer.peek().substr(1));
      if (!type || *type == Type::pred) lexer.fail("a type");
      variable.type = *type;
      lexer.next();
    }
  }
  variable.size = elements * byte_size(variable.type);
  variable.alignment = std::max(variable.alignment, variable.size);
}

void parse_initializer(Lexer& lexer, Variable& variable) {
  do {
    while (lexer.accept("{")) continue;
    variable.initializer.push_back(parse_value(lexer));
    while (lexer.accept("}")) continue;
  } while (lexer.accept(","));
  variable.size = std::max(variable.size, variable.initializer.size() * byte_size(variable.type));
}

}  // namespace

uint64_t Operand::literal_bits(bool wide) const {
  if (kind == Kind::float32 && wide) {
    return std::bit_cast<uint64_t>(double{std::bit_cast<float>(uint32_t(value))});
  }
  if (kind == Kind::float64 && !wide) {
    return std::bit_cast<uint32_t>(float(std::bit_cast<double>(value)));
  }
  return value;
}

Operand parse_value(Lexer& lexer) {
  if (lexer.at_number() || lexer.peek() == "-") return parse_literal(lexer);
  Operand symbol{.kind = Operand::Kind::symbol, .name = lexer.name()};
  // `generic(x)` is just `x`: global and constant addresses are already generic.
  if (symbol.name == "generic" && lexer.accept("(")) {
    symbol.name = lexer.name();
    lexer.expect(")");
  }
  while (lexer.accept("+") || lexer.peek() == "-") {
    symbol.offset = int64_t(symbol.offset + parse_literal(lexer).value);
  }
  return symbol;
}

bool at_variable(const Lexer& lexer) {
  return lexer.peek().starts_with('.') && space_named(lexer.peek().substr(1));
}

Variable parse_variable(Lexer& lexer) {
  if (!at_variable(lexer)) lexer.fail("a state space");
  Variable variable{.space = *space_named(lexer.next().substr(1)), .line = lexer.line()};
  parse_attributes(lexer, variable);
  variable.name = lexer.name();
  while (lexer.accept("[")) {
    const uint64_t extent = lexer.at_number() ? lexer.integer() : 0;
    if (extent > max_variable_bytes / std::max<uint64_t>(variable.size, 1)) {
      lexer.fail("an array of at most 64 GiB");
    }
    variable.size *= extent;
    lexer.expect("]");
  }
  if (lexer.accept("=")) parse_initializer(lexer, variable);
  return variable;
}

}  // namespace attnlab::emulator

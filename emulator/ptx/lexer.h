#pragma once

#include <cstdint>
#include <string_view>

namespace attnlab::emulator {

/// Splits PTX into words (names, numbers, dotted opcodes), directives, strings and punctuation.
/// Tokens are views of the text; the one after the last is empty.
class Lexer {
 public:
  Lexer(std::string_view text, uint32_t first_line)
      : rest_(text), counted_(text.data()), line_(first_line) {
    next();
  }

  std::string_view peek() const { return token_; }
  bool at_end() const { return token_.empty(); }
  bool at_number() const { return !at_end() && token_[0] >= '0' && token_[0] <= '9'; }

  /// By the comments that compilers put around it.
  bool is_in_inline_assembly() const { return is_in_inline_assembly_; }
  /// Of the token that comes next.
  uint32_t line() const;

  std::string_view next();
  bool accept(std::string_view token);
  void expect(std::string_view token);
  std::string_view name();
  uint64_t integer();

  void skip_past(std::string_view token);
  /// Passes the `{ ... }` that starts here without splitting it, and returns it with its braces.
  std::string_view skip_braces();

  [[noreturn]] void fail(std::string_view expected) const;

 private:
  bool skip_comment();
  size_t token_length() const;

  std::string_view token_, rest_;
  bool is_in_inline_assembly_ = false;
  /// Lines are counted only on demand: `counted_` lies on line `line_`.
  mutable const char* counted_;
  mutable uint32_t line_;
};

}  // namespace attnlab::emulator

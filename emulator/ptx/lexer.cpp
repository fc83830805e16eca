#include "emulator/ptx/lexer.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "emulator/fault.h"

namespace attnlab::emulator {
namespace {

constexpr bool is_name_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
         c == '$' || c == '%';
}

}  // namespace

bool Lexer::skip_comment() {
  const bool to_line_end = rest_.starts_with("//");
  if (!to_line_end && !rest_.starts_with("/*")) return false;
  if (rest_.starts_with("// begin inline asm")) is_in_inline_assembly_ = true;
  if (rest_.starts_with("// end inline asm")) is_in_inline_assembly_ = false;
  const std::string_view closer = to_line_end ? "\n" : "*/";
  const size_t end = rest_.find(closer, 2);
  rest_.remove_prefix(end == std::string_view::npos ? rest_.size() : end + closer.size());
  return true;
}

size_t Lexer::token_length() const {
  if (rest_.empty()) return 0;
  if (rest_[0] == '"') return std::min(rest_.find('"', 1), rest_.size() - 1) + 1;
  // A dot ends a directive (`.reg.b16` is two), but not a word (`ld.global.f32` is one).
  const bool directive = rest_[0] == '.';
  if (!directive && !is_name_character(rest_[0])) return 1;
  size_t length = 1;
  while (length < rest_.size()) {
    if (is_name_character(rest_[length]) || (rest_[length] == '.' && !directive)) {
      ++length;
    } else if (rest_.substr(length).starts_with("::")) {
      length += 2;
    } else {
      break;
    }
  }
  return length;
}

uint32_t Lexer::line() const {
  return line_ += std::count(std::exchange(counted_, token_.data()), token_.data(), '\n');
}

std::string_view Lexer::next() {
  do {
    while (!rest_.empty() && rest_[0] <= ' ') rest_.remove_prefix(1);
  } while (skip_comment());
  const std::string_view current = std::exchange(token_, rest_.substr(0, token_length()));
  rest_.remove_prefix(token_.size());
  return current;
}

bool Lexer::accept(std::string_view token) {
  if (token_ != token) return false;
  next();
  return true;
}

void Lexer::expect(std::string_view token) {
  if (!accept(token)) fail(fmt::format("'{}'", token));
}

std::string_view Lexer::name() {
  if (at_end() || at_number() || !is_name_character(token_[0])) fail("a name");
  return next();
}

uint64_t Lexer::integer() {
  std::string_view digits = token_;
  if (digits.ends_with('U')) digits.remove_suffix(1);
  int base = digits.starts_with('0') ? 8 : 10;
  if (base == 8 && digits.size() > 2 && digits[1] > '9') {
    const char marker = char(digits[1] | ' ');
    if (marker != 'x' && marker != 'b') fail("an integer");
    base = marker == 'x' ? 16 : 2;
    digits.remove_prefix(2);
  }
  uint64_t value = 0;
  const char* end = digits.data() + digits.size();
  const auto parsed = std::from_chars(digits.data(), end, value, base);
  if (parsed.ec != std::errc() || parsed.ptr != end) fail("an integer");
  next();
  return value;
}

void Lexer::skip_past(std::string_view token) {
  while (!at_end() && token_ != token) next();
  expect(token);
}

std::string_view Lexer::skip_braces() {
  if (token_ != "{") fail("'{'");
  const char* begin = token_.data();
  for (int depth = 1; depth > 0;) {
    if (rest_.empty())
      throw CodeError(fmt::format("malformed PTX at line {}: a '{{' is never closed", line()));
    const char c = rest_[0];
    if (c == '/' && skip_comment()) continue;
    depth += int(c == '{') - int(c == '}');
    rest_.remove_prefix(1);
  }
  const std::string_view block(begin, rest_.data() - begin);
  next();
  return block;
}

void Lexer::fail(std::string_view expected) const {
  if (at_end())
    throw CodeError(
        fmt::format("malformed PTX at line {}: expected {} at the end", line(), expected));
  const std::string_view ahead(token_.data(), std::min<size_t>(token_.size() + rest_.size(), 60));
  throw CodeError(fmt::format("malformed or unsupported PTX at line {}: expected {} at '{}'",
                              line(), expected, ahead.substr(0, ahead.find('\n'))));
}

}  // namespace attnlab::emulator

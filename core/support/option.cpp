#include "core/support/option.h"

#include <limits>

#include "core/support/integer.h"

namespace attnlab {

void from_text(std::string_view text, int64_t& value) { value = parse_integer(text); }
void from_text(std::string_view text, double& value) { value = parse_real(text); }
void from_text(std::string_view text, bool& value) { value = parse_switch(text); }
void from_text(std::string_view text, std::string& value) { value = text; }

void from_text(std::string_view text, int& value) {
  const int64_t wide = parse_integer(text);
  require_range("the value", wide, std::numeric_limits<int>::min(),
                std::numeric_limits<int>::max());
  value = static_cast<int>(wide);
}

void from_text(std::string_view text, DType& value) {
  // The first of the enum: the others occur only in files.
  static const std::vector<std::string> names{"f32", "f16", "bf16", "fp8"};
  value = static_cast<DType>(parse_choice(text, names));
}

void from_text(std::string_view text, Tuning& value) {
  value.clear();
  if (means_none(text)) return;
  for (const std::string& pair : split(text, ';')) {
    const std::vector<std::string> sides = split(pair, '=');
    if (sides.size() != 2) throw BadInput("expected name=value, got '{}'", pair);
    value[sides[0]] = sides[1];
  }
}

void from_text(std::string_view text, attnlab_strides& value) {
  const std::vector<std::string> parts = split(text, ':');
  if (parts.size() != 3) throw BadInput("expected page:token:head, got '{}'", text);
  value = {parse_integer(parts[0]), parse_integer(parts[1]), parse_integer(parts[2])};
}

std::string to_text(int64_t value) { return std::to_string(value); }
std::string to_text(int value) { return std::to_string(value); }
std::string to_text(double value) { return fmt::format("{}", value); }
std::string to_text(bool value) { return value ? "true" : "false"; }
std::string to_text(const std::string& value) { return value; }
std::string to_text(DType value) { return std::string(name_of(value)); }

std::string to_text(const Tuning& value) {
  std::vector<std::string> pairs;
  for (const auto& [name, text] : value) pairs.push_back(fmt::format("{}={}", name, text));
  return pairs.empty() ? "none" : join(pairs, ";");
}

std::string to_text(const attnlab_strides& value) {
  return fmt::format("{}:{}:{}", value.page, value.token, value.head);
}

}  // namespace attnlab

#include "core/support/option.h"
#include <cmath>
#include <limits>
#include <map>
#include "core/support/integer.h"
#include "core/support/text.h"

namespace attnlab {
namespace {

using Units = std::map<std::string, double>;

double parse_amount(std::string_view text, const Units& units, const char* expected) {
  constexpr double largest = 0x1p60;
  const std::string spelled = lower_case(text);
  const size_t unit_begin = spelled.find_last_of("0123456789. ") + 1;
  const auto unit = units.find(spelled.substr(unit_begin));
  try {
    const double number = parse_real(spelled.substr(0, unit_begin));
    if (unit != units.end() && number >= 0 && number * unit->second <= largest) {
      return number * unit->second;
    }
  } catch (const BadInput&) {  // the message below shows the unit too
  }
  throw BadInput("expected {}, got '{}'", expected, text);
}

}  // namespace

void from_text(std::string_view text, Bytes& value) {
  static const Units units{{"", 1},       {"b", 1},        {"kb", 1e3},   {"mb", 1e6},
                           {"gb", 1e9},   {"tb", 1e12},    {"k", 0x1p10}, {"kib", 0x1p10},
                           {"m", 0x1p20}, {"mib", 0x1p20}, {"g", 0x1p30}, {"gib", 0x1p30},
                           {"t", 0x1p40}, {"tib", 0x1p40}};
  value.count = std::llround(parse_amount(text, units, "a size such as 16GiB or 500MB"));
}

void from_text(std::string_view text, Duration& value) {
  static const Units units{{"", 1e-3}, {"us", 1e-6}, {"ms", 1e-3}, {"s", 1}};
  value.seconds = parse_amount(text, units, "a time such as 50ms, 2s or 30us");
}

std::string to_text(Bytes value) { return std::to_string(value.count); }
std::string to_text(Duration value) { return fmt::format("{:.12g}", value.seconds * 1e3); }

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

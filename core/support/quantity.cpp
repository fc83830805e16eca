#include "core/support/quantity.h"

#include <cmath>
#include <map>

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

}  // namespace attnlab

#include "core/support/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <numeric>

namespace attnlab {
namespace {

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> pieces;
  for (size_t begin = 0; begin <= text.size();) {
    const size_t end = std::min(text.find(separator, begin), text.size());
    pieces.emplace_back(trimmed(text.substr(begin, end - begin)));
    begin = end + 1;
  }
  return pieces;
}

std::string join(std::span<const std::string> pieces, std::string_view separator) {
  return fmt::format("{}", fmt::join(pieces, separator));
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return lower;
}

std::string one_line(std::string_view text) {
  std::string line;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    line += std::iscntrl(code) != 0 ? fmt::format("\\x{:02x}", code) : std::string(1, letter);
  }
  return line;
}

std::string format_table(const Table& table) {
  std::vector<size_t> widths;
  for (const auto& row : table) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : table) {
    for (size_t i = 0; i + 1 < row.size(); ++i)
      text += fmt::format("{:{}}  ", one_line(row[i]), widths[i]);
    text += one_line(row.back()) + "\n";
  }
  return text;
}

std::string counted(int64_t count, std::string_view noun, std::string_view plural) {
  if (count == 1) return fmt::format("1 {}", noun);
  return plural.empty() ? fmt::format("{} {}s", count, noun) : fmt::format("{} {}", count, plural);
}

std::string format_bytes(int64_t bytes) {
  static constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  while (amount >= 1024) amount /= 1024, ++unit;
  return fmt::format("{:.{}f} {}", amount, unit == 0 ? 0 : 1, units.at(unit));
}

std::optional<std::string> similar_name(std::string_view typed,
                                        std::span<const std::string> known) {
  const std::string lower = lower_case(typed);
  // A name that only has words added, as sm_scale has, is a better guess than one that is spelled
  // alike.
  const std::vector<std::string> words = split(lower, '_');
  std::optional<std::string> best;
  size_t least = 2 * lower.size() + 1;
  for (const std::string& name : known) {
    const bool is_last_word = name.size() > 3 && words.size() > 1 && words.back() == name;
    const size_t edits = edit_distance(lower, name);
    const size_t distance = is_last_word ? 3 : 2 * edits;
    const bool contained = name.size() > 3 && lower.find(name) != std::string::npos;
    if (distance < least && (contained || edits <= name.size() / 3)) {
      best = name;
      least = distance;
    }
  }
  return best;
}

BadInput unknown_name(std::string_view kind, std::string_view typed,
                      std::span<const std::string> known) {
  if (const auto similar = similar_name(typed, known)) {
    return BadInput("unknown {} '{}'; did you mean '{}'?", kind, typed, *similar);
  }
  return BadInput("unknown {} '{}'; expected one of {}", kind, typed, join(known, ", "));
}

bool means_none(std::string_view text) {
  const std::string word = lower_case(trimmed(text));
  return word.empty() || word == "none" || word == "null";
}

int64_t parse_integer(std::string_view text) {
  text = trimmed(text);
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc::result_out_of_range) throw BadInput("{} overflows 64 bits", text);
  const std::string_view rest = text.substr(end - text.data());
  if (error != std::errc{} || !(rest.empty() || rest == ".0")) {
    throw BadInput("expected a whole number, got '{}'", text);
  }
  return value;
}

double parse_real(std::string_view text) {
  const std::string digits(trimmed(text));
  char* end = nullptr;
  const double value = std::strtod(digits.c_str(), &end);
  if (digits.empty() || end != digits.data() + digits.size() || !std::isfinite(value)) {
    throw BadInput("expected a finite number, got '{}'", digits);
  }
  return value;
}

bool parse_switch(std::string_view text) {
  const std::string word = lower_case(trimmed(text));
  if (word == "true" || word == "1" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "0" || word == "no" || word == "off") return false;
  throw BadInput("expected true or false, got '{}'", text);
}

size_t parse_choice(std::string_view text, std::span<const std::string> choices) {
  const auto found = std::ranges::find(choices, lower_case(trimmed(text)));
  if (found == choices.end()) {
    throw BadInput("expected one of {}, got '{}'", join(choices, ", "), text);
  }
  return found - choices.begin();
}

}  // namespace attnlab

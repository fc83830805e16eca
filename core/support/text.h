// Values as users type them: in flags, scenario files, case metadata and CSV cells.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/support/error.h"

namespace attnlab {

using std::int64_t;

/// The pieces between separators, without the blanks around them.
std::vector<std::string> split(std::string_view text, char separator);
std::string join(std::span<const std::string> pieces, std::string_view separator);
std::string lower_case(std::string_view text);

/// With control characters written as escapes, so that users' text cannot break a line or drive
/// a terminal.
std::string one_line(std::string_view text);

using Table = std::vector<std::vector<std::string>>;

/// In aligned columns, a line for each row.
std::string format_table(const Table& table);

/// Such as "1 key" and "2 keys".
std::string counted(int64_t count, std::string_view noun, std::string_view plural = {});

/// Such as "1.5 GiB".
std::string format_bytes(int64_t bytes);

/// The known name of which `typed` is probably a misspelling.
std::optional<std::string> similar_name(std::string_view typed, std::span<const std::string> known);

/// "unknown KIND 'typed'", with the likely name or else all of them.
BadInput unknown_name(std::string_view kind, std::string_view typed,
                      std::span<const std::string> known);

/// "none", "null" or nothing at all.
bool means_none(std::string_view text);

// Each throws BadInput that says what it expected and what came.
int64_t parse_integer(std::string_view text);
double parse_real(std::string_view text);
bool parse_switch(std::string_view text);
/// The index of `text` in `choices`, whatever its case.
size_t parse_choice(std::string_view text, std::span<const std::string> choices);

/// Runs `work`, and puts `place` in front of any complaint that it has about its input.
template <class Work>
auto within(std::string_view place, const Work& work) {
  try {
    return work();
  } catch (const BadInput& error) {
    throw BadInput("{}: {}", place, error.what());
  }
}

}  // namespace attnlab

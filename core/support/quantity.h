// Sizes and times with their units, as options.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace attnlab {

/// From "16GiB", "1.5 GB" or a plain number of bytes. A bare prefix, as in "16G", is binary.
struct Bytes {
  std::int64_t count = 0;
};

/// From "50ms", "0.2s", "30us" or a plain number of milliseconds, which is also its text.
struct Duration {
  double seconds = 0;
};

// Each throws BadInput, also for a negative amount.
void from_text(std::string_view text, Bytes& value);
void from_text(std::string_view text, Duration& value);

std::string to_text(Bytes value);
std::string to_text(Duration value);

}  // namespace attnlab

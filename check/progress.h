#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace attnlab::conformance {

/// Of a check, just before a case.
struct Progress {
  std::string name;
  std::int64_t done = 0;
  std::int64_t total = 0;  ///< 0 when fuzzing
  std::int64_t failures = 0;
};

using OnProgress = std::function<void(const Progress&)>;

/// On a terminal it redraws one line, which `clear_progress` erases. Elsewhere it writes a line
/// after two seconds, and then one every ten.
OnProgress print_progress(bool to_terminal, std::function<void(const std::string&)> write);

inline constexpr const char* clear_progress = "\x1b[K";

}  // namespace attnlab::conformance

// Integer arithmetic for sizes that come from users.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "core/support/error.h"

namespace attnlab {

using std::int64_t;

/// No position, length or window exceeds this, so sums of a few of them cannot overflow.
inline constexpr int64_t max_position = int64_t{1} << 48;

/// For count >= 0 and divisor > 0.
constexpr int64_t ceil_div(int64_t count, int64_t divisor) {
  return count / divisor + (count % divisor != 0 ? 1 : 0);
}

constexpr int64_t round_up(int64_t count, int64_t step) { return ceil_div(count, step) * step; }

inline int64_t checked_product(std::initializer_list<int64_t> factors) {
  int64_t product = 1;
  for (const int64_t factor : factors) {
    const int64_t before = product;
    if (__builtin_mul_overflow(before, factor, &product)) {
      throw BadInput("a size overflows 64 bits: {} * {}", before, factor);
    }
  }
  return product;
}

inline int64_t checked_sum(std::initializer_list<int64_t> terms) {
  int64_t sum = 0;
  for (const int64_t term : terms) {
    const int64_t before = sum;
    if (__builtin_add_overflow(before, term, &sum)) {
      throw BadInput("a size overflows 64 bits: {} + {}", before, term);
    }
  }
  return sum;
}

inline void require_range(const char* name, int64_t value, int64_t least, int64_t most) {
  if (value < least) throw BadInput("{} must be at least {}, got {}", name, least, value);
  if (value > most) throw BadInput("{} is too large: at most {}, got {}", name, most, value);
}

}  // namespace attnlab

#pragma once

#include <algorithm>
#include <cstdint>

namespace attnlab {

/// The integers begin … end - 1. Empty if end <= begin.
struct Span {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  constexpr bool empty() const { return end <= begin; }
  constexpr std::int64_t size() const { return empty() ? 0 : end - begin; }
  constexpr bool contains(std::int64_t value) const { return begin <= value && value < end; }
  bool operator==(const Span&) const = default;
};

constexpr Span intersect(Span a, Span b) {
  return {std::max(a.begin, b.begin), std::min(a.end, b.end)};
}

/// Moves both ends outwards to multiples of `step`. Neither is negative.
constexpr Span round_out(Span span, std::int64_t step) {
  return {span.begin / step * step, (span.end + step - 1) / step * step};
}

}  // namespace attnlab

// Seeded numbers that are the same with every standard library, unlike <random>'s distributions.
#pragma once

#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <numbers>
#include <span>
#include <utility>

namespace attnlab {

/// SplitMix64.
class Random {
 public:
  /// Each list of numbers, such as {seed, request, position}, starts a stream of its own.
  Random(std::initializer_list<std::int64_t> seeds) {
    for (const std::int64_t seed : seeds) state_ = bits() ^ static_cast<std::uint64_t>(seed);
  }

  std::uint64_t bits() {
    std::uint64_t mixed = state_ += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return mixed ^ mixed >> 31;
  }

  /// From 0 to count - 1.
  std::int64_t below(std::int64_t count) { return static_cast<std::int64_t>(bits() % count); }

  /// In [0, 1).
  double uniform() { return static_cast<double>(bits() >> 11) * 0x1p-53; }

  /// Uniform with a variance of 1, and much cheaper than a normal draw.
  double noise() { return (2 * uniform() - 1) * std::numbers::sqrt3; }

  double normal() {
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

  template <class T>
  void shuffle(std::span<T> items) {
    for (auto left = std::ssize(items); left > 1; --left) {
      std::swap(items[left - 1], items[below(left)]);
    }
  }

 private:
  std::uint64_t state_ = 0;
};

}  // namespace attnlab

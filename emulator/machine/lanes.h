// A warp's lanes, and registers as rows with one element per lane.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace attnlab::emulator {

inline constexpr int warp_size = 32;
inline constexpr int max_warps = 32;

/// Fresh memory and registers hold this byte: NaN in every float format, and -1 as an integer.
inline constexpr uint8_t poison = 0xFF;

using LaneMask = uint32_t;
inline constexpr LaneMask all_lanes = ~LaneMask{0};

template <class T>
using PerLane = std::array<T, warp_size>;

constexpr bool has_lane(LaneMask lanes, int lane) { return (lanes >> lane & 1) != 0; }
constexpr int first_lane(LaneMask lanes) { return std::countr_zero(lanes); }

/// `for (int lane : Lanes(mask))` visits the set bits in rising order.
class Lanes {
 public:
  explicit Lanes(LaneMask rest) : rest_(rest) {}
  Lanes begin() const { return *this; }
  Lanes end() const { return Lanes(0); }
  int operator*() const { return first_lane(rest_); }
  void operator++() { rest_ &= rest_ - 1; }
  bool operator==(const Lanes&) const = default;

 private:
  LaneMask rest_;
};

/// A 64-bit register is wide and takes two rows. Any other takes one row of 32-bit words, whose
/// bits above the register's size are unspecified. Literals and symbols get registers, too.
struct Register {
  uint32_t row = 0;
  bool wide = false;

  bool operator==(const Register&) const = default;
};

struct Predicate {
  Register value;
  bool negated = false;
};

struct Address {
  Register base;
  int64_t offset = 0;
};

}  // namespace attnlab::emulator

/// Compiles a loop over lanes for each vector width, to be chosen when the library loads. Such a
/// function must not throw. It is off under sanitizers, which are not ready when that choice runs.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__) && \
    !defined(__SANITIZE_ADDRESS__)
#define ATTNLAB_VECTORIZED \
  __attribute__((flatten, target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define ATTNLAB_VECTORIZED
#endif

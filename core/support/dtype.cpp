#include "core/support/dtype.h"

#include <Eigen/Core>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

#include "core/support/small_float.h"

namespace attnlab {
namespace {

// Elements may be unaligned. `Via` is the type that Stored converts to and from.
template <class Stored, class Via>
void widen_as(const std::byte* from, std::span<double> to) {
  for (size_t i = 0; i < to.size(); ++i) {
    Stored stored;
    std::memcpy(static_cast<void*>(&stored), from + i * sizeof stored, sizeof stored);
    to[i] = static_cast<double>(static_cast<Via>(stored));
  }
}

/// The oracle spends much of its time here, and a table is faster than the conversion.
template <class Stored>
void widen_16_bits(const std::byte* from, std::span<double> to) {
  static const std::vector<double> table = [] {
    std::vector<std::uint16_t> all(1 << 16);
    std::iota(all.begin(), all.end(), 0);
    std::vector<double> values(all.size());
    widen_as<Stored, float>(reinterpret_cast<const std::byte*>(all.data()), values);
    return values;
  }();
  const double* const values = table.data();
  for (size_t i = 0; i < to.size(); ++i) {
    std::uint16_t bits = 0;
    std::memcpy(&bits, from + i * sizeof bits, sizeof bits);
    to[i] = values[bits];
  }
}

template <class Stored, class Via>
void narrow_as(std::span<const double> from, std::byte* to) {
  for (size_t i = 0; i < from.size(); ++i) {
    const auto stored = static_cast<Stored>(static_cast<Via>(from[i]));
    std::memcpy(to + i * sizeof stored, &stored, sizeof stored);
  }
}

struct Traits {
  std::string_view name;
  std::int64_t size;
  int precision;  ///< significant bits; 0 for integers
  int min_exponent;
  void (*widen)(const std::byte*, std::span<double>);
  void (*narrow)(std::span<const double>, std::byte*);
};

template <class Stored, class Via = Stored>
constexpr Traits describe(std::string_view name, int precision = 0, int min_exponent = 0) {
  Traits traits{name,         sizeof(Stored),        precision,
                min_exponent, widen_as<Stored, Via>, narrow_as<Stored, Via>};
  if constexpr (sizeof(Stored) == 2) traits.widen = widen_16_bits<Stored>;
  return traits;
}

const Traits& traits_of(DType dtype) {
  static constexpr std::array in_enum_order{
      describe<float>("f32", 24, -126),
      describe<Eigen::half, float>("f16", 11, -14),
      describe<Eigen::bfloat16, float>("bf16", 8, -126),
      describe<E4m3, float>("fp8", 4, -6),
      describe<double>("f64", 53, -1022),
      describe<std::int32_t>("int32"),
      describe<std::int64_t>("int64"),
      describe<std::uint8_t, bool>("bool"),
      describe<std::uint8_t>("uint8"),
      describe<std::int8_t>("int8"),
      describe<std::int16_t>("int16"),
      describe<std::uint16_t>("uint16"),
      describe<std::uint32_t>("uint32"),
      describe<std::uint64_t>("uint64"),
      describe<E5m2, float>("fp8_e5m2", 3, -14),
      describe<E8m0, float>("e8m0", 1, -127),
  };
  return in_enum_order[static_cast<size_t>(dtype)];
}

}  // namespace

std::string_view name_of(DType dtype) { return traits_of(dtype).name; }
std::int64_t size_of(DType dtype) { return traits_of(dtype).size; }
bool is_float(DType dtype) { return traits_of(dtype).precision > 0; }
double unit_roundoff(DType dtype) { return std::ldexp(1.0, -traits_of(dtype).precision); }
double smallest_normal(DType dtype) { return std::ldexp(1.0, traits_of(dtype).min_exponent); }

void widen(DType dtype, const void* from, std::span<double> to) {
  traits_of(dtype).widen(static_cast<const std::byte*>(from), to);
}

void narrow(DType dtype, std::span<const double> from, void* to) {
  traits_of(dtype).narrow(from, static_cast<std::byte*>(to));
}

double rounded(DType dtype, double value) {
  std::array<std::byte, sizeof(double)> stored{};
  narrow(dtype, {&value, 1}, stored.data());
  widen(dtype, stored.data(), {&value, 1});
  return value;
}

}  // namespace attnlab

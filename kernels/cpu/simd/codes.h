// Turns a run of a group's codes into float32.
#pragma once

#include <array>

#include "kernels/cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace attnlab::cpu::HWY_NAMESPACE {

/// How a run of channels lies in bytes.
enum class Codes { int8, uint8, fp8, e5m2, bf16, low_nibbles, high_nibbles, nibble_pairs };

inline constexpr int64_t run_channels = 16;

constexpr int64_t bytes_of(Codes codes, int64_t channels) {
  if (codes == Codes::nibble_pairs) return (channels + 1) / 2;
  return codes == Codes::bf16 ? 2 * channels : channels;
}

/// The integer that a code stands for, before its group's scale and bias.
struct Levels {
  std::array<std::int8_t, 16> of_nibbles{};
  int zero = 0;  ///< the uint8 that stands for 0
};

template <Codes codes>
HWY_INLINE void look_up_nibbles(const std::uint8_t* from, const Levels& levels, std::int8_t* to) {
#if HWY_TARGET == HWY_SCALAR
  for (int64_t i = 0; i < run_channels; ++i) {
    const int byte = from[codes == Codes::nibble_pairs ? i / 2 : i];
    const bool is_high = codes == Codes::nibble_pairs ? i % 2 == 1 : codes == Codes::high_nibbles;
    to[i] = levels.of_nibbles[is_high ? byte >> 4 : byte & 15];
  }
#else
  const hn::Full128<std::uint8_t> bytes;
  const hn::Full128<std::int8_t> signed_bytes;
  auto nibbles = hn::Zero(bytes);
  if constexpr (codes == Codes::nibble_pairs) {
    const auto pairs = hn::ZeroExtendVector(bytes, hn::LoadU(hn::Full64<std::uint8_t>(), from));
    nibbles = hn::InterleaveLower(bytes, pairs & hn::Set(bytes, 15), hn::ShiftRight<4>(pairs));
  } else if constexpr (codes == Codes::high_nibbles) {
    nibbles = hn::ShiftRight<4>(hn::LoadU(bytes, from));
  } else {
    nibbles = hn::LoadU(bytes, from) & hn::Set(bytes, 15);
  }
  hn::StoreU(hn::TableLookupBytes(hn::LoadU(signed_bytes, levels.of_nibbles.data()),
                                  hn::BitCast(signed_bytes, nibbles)),
             signed_bytes, to);
#endif
}

template <class Byte>
HWY_INLINE auto load_integers(const Byte* from) {
  return hn::PromoteTo(integers, hn::LoadU(hn::Rebind<Byte, Floats>(), from));
}

template <class T>
HWY_INLINE T read_unaligned(const void* place) {
  T value;
  std::memcpy(&value, place, sizeof value);
  return value;
}

/// An f16 or a bf16, in every lane.
template <class Half>
HWY_INLINE Vector splat_half(const void* place) {
  const auto copies =
      hn::Set(hn::Rebind<std::uint16_t, Floats>(), read_unaligned<std::uint16_t>(place));
  return to_floats(hn::BitCast(hn::Rebind<Half, Floats>(), copies));
}

/// A vector of a run's channels, from `first` on.
template <Codes codes>
HWY_INLINE Vector load_levels(const std::uint8_t* run, int64_t first, const Levels& levels) {
  if constexpr (codes == Codes::int8) {
    return hn::ConvertTo(floats, load_integers(reinterpret_cast<const std::int8_t*>(run) + first));
  } else if constexpr (codes == Codes::uint8) {
    return hn::ConvertTo(floats, load_integers(run + first) - hn::Set(integers, levels.zero));
  } else if constexpr (codes == Codes::fp8) {
    return load(reinterpret_cast<const Fp8*>(run) + first) * splat(fp8_load_divisor);
  } else if constexpr (codes == Codes::e5m2) {
    // It is the high byte of a float16.
    const auto wide = hn::PromoteTo(hn::Rebind<std::uint16_t, Floats>(),
                                    hn::LoadU(hn::Rebind<std::uint8_t, Floats>(), run + first));
    return to_floats(hn::BitCast(hn::Rebind<hwy::float16_t, Floats>(), hn::ShiftLeft<8>(wide)));
  } else {
    hwy::bfloat16_t aligned[lanes];
    std::memcpy(aligned, run + 2 * first, sizeof aligned);
    return load(aligned);
  }
}

/// to = level * scale + bias, for run_channels of them.
template <Codes codes>
HWY_INLINE void unpack_run(const std::uint8_t* run, const Levels& levels, Vector scale, Vector bias,
                           float* to) {
  if constexpr (codes >= Codes::low_nibbles) {
    std::int8_t bytes[run_channels];
    look_up_nibbles<codes>(run, levels, bytes);
    unpack_run<Codes::int8>(reinterpret_cast<const std::uint8_t*>(bytes), levels, scale, bias, to);
  } else {
    HWY_UNROLL(4)
    for (int64_t i = 0; i < run_channels; i += lanes)
      store(hn::MulAdd(load_levels<codes>(run, i, levels), scale, bias), to + i);
  }
}

/// Fewer channels, through copies, so that nothing past them is read or written.
template <Codes codes>
HWY_NOINLINE void unpack_short_run(const std::uint8_t* from, int64_t count, const Levels& levels,
                                   Vector scale, Vector bias, float* to) {
  std::uint8_t run[bytes_of(codes, run_channels)] = {};
  float values[run_channels];
  std::memcpy(run, from, bytes_of(codes, count));
  unpack_run<codes>(run, levels, scale, bias, values);
  std::memcpy(to, values, count * sizeof(float));
}

/// Any number of channels.
template <Codes codes>
HWY_INLINE void unpack_codes(const std::uint8_t* from, int64_t count, const Levels& levels,
                             Vector scale, Vector bias, float* to) {
  HWY_UNROLL(2)
  for (; count >= run_channels; count -= run_channels) {
    unpack_run<codes>(from, levels, scale, bias, to);
    from += bytes_of(codes, run_channels);
    to += run_channels;
  }
  if (count > 0) unpack_short_run<codes>(from, count, levels, scale, bias, to);
}

}  // namespace attnlab::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

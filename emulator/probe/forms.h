// The instruction forms that the probe runs, and how their results are judged.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace attnlab::probe {

/// What an operand or a result holds: integers, or floats packed side by side.
enum Content { bits, e4m3, e5m2, f16, bf16, f32, f64 };

struct Inputs {
  Content content;
  /// Keeps magnitudes from 1/16 to 1, for forms whose error the manual bounds only on a range.
  bool moderate = false;
};

/// A result may be off by `absolute + relative * |expected|`.
struct Tolerance {
  double relative = 0, absolute = 0;
};

struct Form {
  std::string name;
  Inputs inputs;
  Content result;
  Tolerance tolerance;
  int architecture;
  bool is_hopper_only = false;  ///< it is one of hopper_forms.def, which come last
};

const std::vector<Form>& all_forms();

/// Each form runs in this many threads, in blocks of `block_threads`.
inline constexpr int probe_threads = 1024, block_threads = 128;

struct alignas(16) Operands {
  uint64_t a, b, c, e;
};

using Result = std::array<uint32_t, 4>;
/// One per thread.
using Results = std::vector<Result>;

/// Edge values in every pairing, then seeded ones: the same on every machine.
std::vector<Operands> make_operands(Inputs inputs);

/// The fields of a floating-point Content.
struct Format {
  int exponent_bits, fraction_bits;

  int width() const { return 1 + exponent_bits + fraction_bits; }
  int bias() const { return (1 << (exponent_bits - 1)) - 1; }
};
Format format_of(Content content);

}  // namespace attnlab::probe

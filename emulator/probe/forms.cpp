#include "emulator/probe/forms.h"

#include <cmath>
#include <random>

namespace attnlab::probe {
namespace {

constexpr Tolerance exact;

// The PTX manual bounds the error from the true value, so these add the emulator's own rounding.
constexpr double unit = 0x1p-23, smallest = 0x1p-149;
Tolerance units(int count) { return {(count + 1) * unit, (count + 1) * smallest}; }
Tolerance relative(double exponent) { return {std::exp2(exponent) + unit, smallest}; }
Tolerance absolute(double exponent) { return {unit, std::exp2(exponent)}; }

/// The manual leaves the rounding of `mma` open. This allows each of the k sums, which stay below
/// k + 1, to be cut off after `digits` bits.
Tolerance accumulated(int k, int digits) { return {0, std::ldexp(k * (k + 1), -digits)}; }

Inputs moderate(Content content) { return {content, true}; }

using Edges = std::array<uint64_t, 16>;

// clang-format off
constexpr Edges integer_edges{
    0, 1, 2, 7, 31, 32, 63, 64, 0x7FFF, 0x8000, 0x7FFFFFFF, 0x80000000, 0x7FFFFFFFFFFFFFFF,
    0x8000000000000000, 0xFFFFFFFFFFFFFFFD, 0xFFFFFFFFFFFFFFFF};
// clang-format on

Edges float_edges(Format format) {
  const uint64_t normal = uint64_t{1} << format.fraction_bits, one = format.bias() * normal;
  const uint64_t sign = normal << format.exponent_bits, infinity = sign - normal;
  const uint64_t half = one - normal, two_and_a_half = one + normal + normal / 4;
  return {0,
          sign,
          1,
          sign | (normal - 1),
          normal,
          half,
          one,
          sign | one,
          one + 1,
          two_and_a_half,
          sign | (one + normal / 2),
          infinity - 1,
          sign | (infinity - 1),
          infinity,
          sign | infinity,
          sign - 1};
}

/// Uses the generator's raw output, since the standard's distributions differ between libraries.
class OperandSource {
 public:
  explicit OperandSource(Inputs inputs) : inputs_(inputs) {}

  uint64_t edge(int index) {
    if (inputs_.moderate) return seeded();
    if (inputs_.content == bits) return integer_edges[index];
    const Edges edges = float_edges(format_of(inputs_.content));
    return pack([&](int element) { return edges[(index + 5 * element) % edges.size()]; });
  }

  uint64_t seeded() {
    if (inputs_.content != bits) return pack([&](int) { return seeded_float(); });
    const uint64_t shift = random_() % 128, value = random_();
    return shift < 64 ? value >> shift : value;
  }

 private:
  template <class Element>
  uint64_t pack(Element element) const {
    const int width = format_of(inputs_.content).width();
    uint64_t packed = 0;
    for (int index = 0; index < 64 / width; ++index) packed |= element(index) << index * width;
    return packed;
  }

  /// Half of the values have an exponent near 0, where sums cancel and conversions round.
  uint64_t seeded_float() {
    const Format format = format_of(inputs_.content);
    const uint64_t choice = random_(), any = random_() >> (64 - format.width());
    if (!inputs_.moderate && choice >> 63 != 0) return any;
    const uint64_t exponent = format.bias() - 4 + choice % (inputs_.moderate ? 4 : 12);
    const uint64_t field = ((uint64_t{1} << format.exponent_bits) - 1) << format.fraction_bits;
    return (any & ~field) | exponent << format.fraction_bits;
  }

  Inputs inputs_;
  std::mt19937_64 random_;
};

}  // namespace

Format format_of(Content content) {
  return std::array<Format, 6>{{{4, 3}, {5, 2}, {5, 10}, {8, 7}, {8, 23}, {11, 52}}}.at(content -
                                                                                        e4m3);
}

std::vector<Operands> make_operands(Inputs inputs) {
  OperandSource source(inputs);
  std::vector<Operands> operands;
  for (int a = 0; a < 16; ++a) {
    for (int b = 0; b < 16; ++b) {
      operands.push_back({source.edge(a), source.edge(b), source.edge((a + 3 * b) % 16),
                          source.edge((5 * a + b) % 16)});
    }
  }
  while (operands.size() < probe_threads)
    operands.push_back({source.seeded(), source.seeded(), source.seeded(), source.seeded()});
  return operands;
}

const std::vector<Form>& all_forms() {
#define FORM_AFTER(setup, opcode, operands, inputs, result, tolerance) \
  {opcode, Inputs{inputs}, result, tolerance, ARCHITECTURE},
#define HOPPER_FORM(name, inputs, result, tolerance, ...) \
  {name, Inputs{inputs}, result, tolerance, 90, true},
#define HAS_SM_90 1
  static const std::vector<Form> forms{
#include "emulator/probe/forms.def"
#include "emulator/probe/hopper_forms.def"
  };
  return forms;
}

}  // namespace attnlab::probe

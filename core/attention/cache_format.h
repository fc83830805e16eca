// How a cache stores a key or a value, as data. docs/cache-formats.md describes each format.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "core/attention/features.h"
#include "core/support/dtype.h"

namespace attnlab {

/// Channels are stored as codes, in groups that share a scale.
struct Grouping {
  /// Without a bias, an unsigned code counts from the middle of its range.
  enum class Element { int8, int4, uint8, uint4, fp8, e2m1 };
  enum class Scale { f32, f16, bf16, fp8, e8m0, like_q };
  enum class Place {
    before,  ///< each group's codes
    after,   ///< all the codes of a head
    apart,   ///< in an array of their own, as are the biases
  };
  /// How a writer picks the scale, and rounds to codes.
  enum class Rule {
    largest,  ///< the largest magnitude becomes the largest code
    stored,   ///< likewise, but the codes are for the scale as it is stored
    extreme,  ///< the value of the largest magnitude becomes the lowest code
    range,    ///< that value is the bias, and the codes reach from it to the other end
  };
  /// Which two channels of a group share a byte, the first in its low half.
  enum class Packing { neighbours, halves };

  Element element = Element::int8;
  std::int64_t group = 0;  ///< channels; 0: all of a head's
  Scale scale = Scale::f32;
  Place place = Place::after;
  Rule rule = Rule::largest;
  Packing packing = Packing::neighbours;
  double least_scale = 0;
  std::int64_t tail = 0;  ///< the last channels, which stay in bf16 behind the rest

  constexpr bool has_bias() const { return rule == Rule::range; }
  constexpr bool is_unsigned() const {
    return element == Element::uint8 || element == Element::uint4;
  }
  constexpr bool is_integer() const { return element != Element::fp8 && element != Element::e2m1; }
  constexpr int bits() const {
    return element == Element::int8 || element == Element::uint8 || element == Element::fp8 ? 8 : 4;
  }
  bool operator==(const Grouping&) const = default;
};

constexpr auto choices(Grouping::Element) {
  return std::array{"int8", "int4", "uint8", "uint4", "fp8", "e2m1"};
}
constexpr auto choices(Grouping::Scale) {
  return std::array{"f32", "f16", "bf16", "fp8", "e8m0", "like_q"};
}
constexpr auto choices(Grouping::Place) { return std::array{"before", "after", "apart"}; }
constexpr auto choices(Grouping::Rule) {
  return std::array{"largest", "stored", "extreme", "range"};
}
constexpr auto choices(Grouping::Packing) { return std::array{"neighbours", "halves"}; }

/// A plain dtype, or a grouping.
struct CacheFormat {
  // NOLINTNEXTLINE(google-explicit-constructor): a plain dtype is a format
  CacheFormat(DType plain = DType::bf16) : dtype(plain) {}
  explicit CacheFormat(const Grouping& groups) : dtype(DType::u8), grouping(groups) {}

  DType dtype;  ///< the elements that the cache's strides count
  std::optional<Grouping> grouping;

  bool has_bias() const { return grouping && grouping->has_bias(); }
  /// Whether k_scale and v_scale apply.
  bool has_tensor_scale() const { return !grouping || grouping->scale == Grouping::Scale::fp8; }
  bool operator==(const CacheFormat&) const = default;
};

/// One that a kernel has to declare by its name.
struct NamedFormat {
  std::string name;
  CacheFormat format;
  Features feature = 0;
};
const std::vector<NamedFormat>& named_formats();

/// 0 for the plain dtypes that ATTNLAB_KV_DTYPE covers.
Features feature_of(const CacheFormat& format);

/// From a name, or from a grouping's fields, as in "element=int4;group=16". Throws BadInput.
void from_text(std::string_view text, CacheFormat& format);
std::string to_text(const CacheFormat& format);

}  // namespace attnlab

#include "check/suite/ties.h"

#include <algorithm>
#include <cmath>

namespace attnlab::conformance {
namespace {

/// Gives each channel the value moved(channel), but for those that set their group's scale.
template <class Moved>
void move_inner(const RowCodec& codec, std::vector<double>& values, const Moved& moved) {
  const int64_t channels = codec.shape().channels;
  for (int64_t first = 0; first < codec.shape().groups * channels; first += channels) {
    auto [low, high] = std::ranges::minmax(std::span(values).subspan(first, channels));
    if (!codec.format().has_bias()) high = std::max(high, -low), low = -high;
    for (int64_t i = first; i < first + channels; ++i) {
      if (low < values[i] && values[i] < high) values[i] = std::clamp(moved(i), low, high);
    }
  }
}

void avoid_ties(Tensor& vectors, const Layer& layer, Side side) {
  const RowCodec codec = layer.codec(side);
  std::vector<double> given(codec.dim());
  std::vector<double> stored;
  std::vector<double> pushed;
  for (int64_t first = 0; first < vectors.elements(); first += codec.dim()) {
    std::byte* const vector = vectors.row(0) + first * size_of(layer.dtype);
    widen(layer.dtype, vector, given);
    stored = pushed = given;
    codec.round_trip(stored, layer.tensor_scale(side));
    // Only near a tie does a small push away from its code's value change the code.
    move_inner(codec, pushed, [&](int64_t i) { return given[i] + (given[i] - stored[i]) / 16; });
    codec.round_trip(pushed, layer.tensor_scale(side));
    move_inner(codec, given,
               [&](int64_t i) { return pushed[i] == stored[i] ? given[i] : stored[i]; });
    narrow(layer.dtype, given, vector);
  }
}

}  // namespace

void avoid_ties(Case& item) {
  if (!item.layer.kv_dtype.grouping) return;
  for (const Side side : item.layer.stored_sides()) avoid_ties(item.own(side), item.layer, side);
}

}  // namespace attnlab::conformance

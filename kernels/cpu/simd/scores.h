// From dot products to masked scores: scale, softcap, ALiBi and the rules on positions.
#pragma once

#include <cmath>
#include <limits>

#include "kernels/cpu/simd/math.h"
#include "kernels/cpu/workspace.h"

HWY_BEFORE_NAMESPACE();
namespace attnlab::cpu::HWY_NAMESPACE {

inline constexpr float hidden = -std::numeric_limits<float>::infinity();

/// The scores of some neighbouring rows, with a line for each key in the order of key_slots.
struct Column {
  float* data = nullptr;
  int64_t stride = 0;
  int64_t keys = 0;

  float* operator[](int64_t key) const { return data + key * stride; }
};

/// [keys, rows] with rows across the lanes, so that a softmax never sums across a vector.
struct Scores {
  float* data = nullptr;
  Span keys;  ///< as many as a multiple of key_step
  Span rows;  ///< whole vectors; the first has the lowest position, and the last the highest
  const std::uint8_t* slots = nullptr;  ///< [keys]: each key's line of `data`; see key_slots

  float* at(int64_t key, int64_t row) const { return column(row)[slots[key - keys.begin]]; }
  Column column(int64_t row) const { return {data + (row - rows.begin), rows.size(), keys.size()}; }
};

/// What a key or a value must be multiplied by once it is loaded, given its scale.
inline double loaded_unit(const Layer& layer, double scale) {
  return layer.kv_dtype == DType::fp8 ? scale * fp8_load_divisor : scale;
}

inline double dot_scale(const Layer& layer) {
  return layer.scale() * loaded_unit(layer, layer.k_scale);
}

/// Whether a score is just a dot product times a positive scale. If so it is left unscaled, and
/// the softmax scales its distance from the maximum instead, which saves a pass and a rounding.
inline bool stays_unscaled(const Operands& operands) {
  const Layer& layer = operands.problem.layer;
  return !layer.spec.softcap && layer.alibi_slopes.empty() &&
         operands.problem.extents.bias.heads == 0 && dot_scale(layer) > 0x1p-100 &&
         dot_scale(layer) < 0x1p100;
}

/// What a stored score must be multiplied by to give the true one.
inline double score_unit(const Operands& operands) {
  return stays_unscaled(operands) ? dot_scale(operands.problem.layer) : 1;
}

inline void apply_scale_and_softcap(const Layer& layer, const Scores& scores) {
  float* const end = scores.data + scores.keys.size() * scores.rows.size();
  const Vector scale = splat(static_cast<float>(dot_scale(layer)));
  if (!layer.spec.softcap) {
    for (float* at = scores.data; at < end; at += lanes) store(load(at) * scale, at);
    return;
  }
  const double limit = std::clamp(*layer.spec.softcap, 0x1p-126, 0x1p126);
  const Vector cap = splat(static_cast<float>(limit));
  const Vector inverse = splat(static_cast<float>(1 / limit));
  for (float* at = scores.data; at < end; at += lanes) {
    store(soft_cap(load(at) * scale, cap, inverse), at);
  }
}

inline void apply_listed_alibi(const Operands& operands, const Scores& scores) {
  const Span places = intersect(scores.keys, operands.scratch.visible[0]);
  for (int64_t row = scores.rows.begin; row < scores.rows.end; ++row) {
    const float slope = operands.buffers.alibi_slopes[operands.scratch.ids[row].head];
    for (int64_t place = places.begin; place < places.end; ++place)
      *scores.at(place, row) -= slope * static_cast<float>(operands.scratch.listed[place].distance);
  }
}

inline void apply_alibi(const Operands& operands, const Scores& scores) {
  if (is_listed(operands.problem)) return apply_listed_alibi(operands, scores);
  for (int64_t row = scores.rows.begin; row < scores.rows.end; row += lanes) {
    // Positions become floats relative to a multiple of max_tile_keys, so that their rounding does
    // not depend on how the step was cut into tasks.
    const int64_t origin = scores.keys.begin / max_tile_keys * max_tile_keys;
    float slopes[lanes];
    float positions[lanes];
    for (int64_t lane = 0; lane < lanes; ++lane) {
      const RowId& id = operands.scratch.ids[row + lane];
      slopes[lane] = operands.buffers.alibi_slopes[id.head];
      positions[lane] = static_cast<float>(id.position - origin);
    }
    for (int64_t key = scores.keys.begin; key < scores.keys.end; ++key) {
      const Vector distance = hn::Abs(load(positions) - splat(static_cast<float>(key - origin)));
      float* const at = scores.at(key, row);
      store(hn::NegMulAdd(load(slopes), distance, load(at)), at);
    }
  }
}

/// Among `keys`, hides those outside each row's visible span.
inline void hide_edge(const Span* visible, const Scores& scores, Span keys) {
  if (keys.empty()) return;
  for (int64_t row = scores.rows.begin; row < scores.rows.end; row += lanes) {
    std::int32_t begins[lanes];
    std::int32_t ends[lanes];
    for (int64_t lane = 0; lane < lanes; ++lane) {
      begins[lane] = std::clamp(visible[row + lane].begin, keys.begin, keys.end) - keys.begin;
      ends[lane] = std::clamp(visible[row + lane].end, keys.begin, keys.end) - keys.begin;
    }
    const auto begin = hn::LoadU(integers, begins);
    const auto end = hn::LoadU(integers, ends);
    for (std::int32_t i = 0; i < keys.size(); ++i) {
      const auto key = hn::Set(integers, i);
      const auto seen = hn::RebindMask(floats, hn::AndNot(hn::Lt(key, begin), hn::Lt(key, end)));
      float* const at = scores.at(keys.begin + i, row);
      store(hn::IfThenElse(seen, load(at), splat(hidden)), at);
    }
  }
}

/// Masks the keys at both ends of a tile that only some of its rows see.
inline void hide_edges(const Span* visible, const Scores& scores) {
  const Span common{visible[scores.rows.end - 1].begin, visible[scores.rows.begin].end};
  hide_edge(visible, scores, intersect(scores.keys, {0, common.begin}));
  hide_edge(visible, scores, intersect(scores.keys, {common.end, scores.keys.end}));
}

}  // namespace attnlab::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

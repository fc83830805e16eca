// What a step's tensors do to scores: `bias`, `mask`, and the `parents` of a tree. They are
// [rows, keys], the transpose of Scores, so they are applied without SIMD.
#pragma once

#include <bitset>

#include "kernels/cpu/simd/scores.h"

HWY_BEFORE_NAMESPACE();
namespace attnlab::cpu::HWY_NAMESPACE {

template <class T>
const T* line_of(const T* tensor, Extent extent, const RowId& id) {
  return tensor + (id.token * extent.heads + (extent.heads == 1 ? 0 : id.head)) * extent.width;
}

/// Whether holds(its part of the mask, that part's length) for each row that sees any of `keys`, a
/// part of one tile. The heads of a query that share a line are asked once.
template <class Test>
bool mask_holds(const Operands& operands, Span keys, Span rows, const Test& holds) {
  const std::uint8_t* asked = nullptr;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const std::uint8_t* const line =
        line_of(operands.buffers.mask, operands.problem.extents.mask, operands.scratch.ids[row]);
    if (std::exchange(asked, line) == line) continue;
    const Span seen = intersect(keys, operands.scratch.visible[row]);
    if (!seen.empty() && !holds(line + seen.begin, seen.size())) return false;
  }
  return true;
}

/// If so, these rows need not visit the keys.
inline bool mask_hides_all(const Operands& operands, Span keys, Span rows) {
  static constexpr std::array<std::uint8_t, max_tile_keys> zeros{};
  if (operands.problem.extents.mask.heads == 0 || is_listed(operands.problem)) return false;
  return mask_holds(operands, keys, rows, [](const std::uint8_t* part, int64_t count) {
    return std::memcmp(part, zeros.data(), count) == 0;
  });
}

inline bool mask_hides_none(const Operands& operands, Span keys, Span rows) {
  if (operands.problem.extents.mask.heads == 0) return true;
  return !is_listed(operands.problem) &&
         mask_holds(operands, keys, rows, [](const std::uint8_t* part, int64_t count) {
           return std::memchr(part, 0, count) == nullptr;
         });
}

/// Calls apply(score, the tensor's entry for it) for each visible score. Extra keys have none.
template <class T, class Apply>
void each_entry(const Operands& operands, const Scores& scores, const T* tensor, Extent extent,
                const Apply& apply) {
  const ListedKey* const listed = is_listed(operands.problem) ? operands.scratch.listed : nullptr;
  for (int64_t row = scores.rows.begin; row < scores.rows.end; ++row) {
    const Span keys = intersect(scores.keys, operands.scratch.visible[row]);
    if (listed != nullptr && listed[keys.begin].is_extra) return;
    const T* const line = line_of(tensor, extent, operands.scratch.ids[row]);
    for (int64_t key = keys.begin; key < keys.end; ++key)
      apply(*scores.at(key, row), line[listed != nullptr ? listed[key].key : key]);
  }
}

inline void apply_bias_and_mask(const Operands& operands, const Scores& scores) {
  const QueryExtents& extents = operands.problem.extents;
  if (extents.bias.heads != 0) {
    each_entry(operands, scores, operands.buffers.bias, extents.bias,
               [](float& score, float added) { score = added == hidden ? hidden : score + added; });
  }
  if (!mask_hides_none(operands, scores.keys, scores.rows)) {
    each_entry(operands, scores, operands.buffers.mask, extents.mask,
               [](float& score, std::uint8_t shows) { score = shows == 0 ? hidden : score; });
  }
}

/// Of a tree's drafts, a row keeps only its own and its ancestors.
inline void hide_other_drafts(const Operands& operands, const Sequence& sequence,
                              const Scores& scores) {
  const Span drafts = intersect(scores.keys, {sequence.q_offset, scores.keys.end});
  if (drafts.empty()) return;
  const std::int32_t* const parents = operands.buffers.parents + sequence.q_begin;
  for (int64_t row = scores.rows.begin; row < scores.rows.end; ++row) {
    std::bitset<max_tile_keys> kept;
    for (int64_t draft = operands.scratch.ids[row].token - sequence.q_begin; draft >= 0;
         draft = parents[draft]) {
      if (const int64_t key = sequence.q_offset + draft; drafts.contains(key))
        kept.set(key - drafts.begin);
    }
    for (int64_t key = drafts.begin; key < drafts.end; ++key) {
      if (!kept[key - drafts.begin]) *scores.at(key, row) = hidden;
    }
  }
}

}  // namespace attnlab::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

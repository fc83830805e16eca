#include "core/run/key_lister.h"

#include <algorithm>

namespace attnlab {
namespace {

/// Of the span that holds a position.
int64_t span_end(const Problem& problem, const Buffers& buffers, int64_t sequence,
                 int64_t position) {
  const int64_t count = problem.extents.spans.heads;
  for (int64_t index = sequence * count; index < (sequence + 1) * count; ++index) {
    const Span span{buffers.spans[2 * index], buffers.spans[2 * index + 1]};
    if (span.contains(position)) return span.end;
  }
  return INT64_MIN;
}

}  // namespace

int64_t most_listed_keys(const Problem& problem, const Sequence& sequence) {
  const QueryExtents& extents = problem.extents;
  const int64_t block = problem.layer.index_block;
  int64_t own = extents.spans.heads > 0
                    ? sequence.kv_len
                    : count_visible_keys(problem.layer.spec,
                                         {0, sequence.kv_len, sequence.q_offset, sequence.q_len});
  if (extents.indices.heads > 0 && extents.indices.width <= own / block)
    own = extents.indices.width * block;
  return own + extents.extra_indices.width;
}

KeyLister::KeyLister(const Problem& problem, const Buffers& buffers, int64_t sequence,
                     int64_t token)
    : problem_(problem),
      buffers_(buffers),
      sequence_(problem.sequences[sequence]),
      token_(token),
      position_(sequence_.q_offset + token - sequence_.q_begin) {
  if (problem.extents.parents.heads > 0) {
    parents_ = buffers.parents + sequence_.q_begin;
    position_ = sequence_.q_offset + steps_up_to(-1).value() - 1;
  }
  const int64_t end = span_end(problem, buffers, sequence, position_);
  for (const Segment segment : segments) {
    visible_.at(static_cast<size_t>(segment)) =
        visible_keys(problem.layer.spec, sequence_.kv_len, position_, segment, end);
  }
}

std::optional<int64_t> KeyLister::steps_up_to(int64_t draft) const {
  int64_t steps = 0;
  for (int64_t node = token_ - sequence_.q_begin; node != draft; node = parents_[node], ++steps) {
    if (node < 0) return std::nullopt;
  }
  return steps;
}

std::optional<int64_t> KeyLister::distance_to(int64_t key) const {
  int64_t place = key;
  if (parents_ != nullptr && key >= sequence_.q_offset) {
    const std::optional<int64_t> steps = steps_up_to(key - sequence_.q_offset);
    if (!steps) return std::nullopt;
    place = position_ - *steps;
  }
  const bool is_seen =
      std::ranges::any_of(visible_, [&](Span keys) { return keys.contains(place); });
  return is_seen ? std::optional(std::abs(position_ - place)) : std::nullopt;
}

std::span<const int32_t> KeyLister::entries(const int32_t* tensor, Extent extent,
                                            int64_t head) const {
  const int64_t list = token_ * extent.heads + head * extent.heads / problem_.layer.q_heads;
  return {tensor + list * extent.width, static_cast<size_t>(extent.width)};
}

ListedKey* KeyLister::list_among(Span keys, ListedKey* to) const {
  for (int64_t key = keys.begin; key < keys.end; ++key) {
    if (const std::optional<int64_t> distance = distance_to(key)) *to++ = {key, *distance};
  }
  return to;
}

ListedKey* KeyLister::list_own(int64_t head, ListedKey* to) const {
  if (problem_.extents.indices.heads > 0) {
    const int64_t block = problem_.layer.index_block;
    for (const int64_t entry : entries(buffers_.indices, problem_.extents.indices, head)) {
      if (entry >= 0)
        to = list_among({entry * block, std::min((entry + 1) * block, sequence_.kv_len)}, to);
    }
    return to;
  }
  const int64_t cached = parents_ != nullptr ? sequence_.q_offset : sequence_.kv_len;
  for (const Span keys : visible_) to = list_among(intersect(keys, {0, cached}), to);
  if (parents_ == nullptr) return to;
  int64_t place = position_;
  for (int64_t node = token_ - sequence_.q_begin; node >= 0; node = parents_[node], --place) {
    if (std::ranges::any_of(visible_, [&](Span keys) { return keys.contains(place); }))
      *to++ = {cached + node, position_ - place};
  }
  return to;
}

ListedKey* KeyLister::list_extra(int64_t head, ListedKey* to) const {
  for (const int64_t entry :
       entries(buffers_.extra_indices, problem_.extents.extra_indices, head)) {
    if (entry >= 0) *to++ = {.key = entry, .is_extra = true};
  }
  return to;
}

}  // namespace attnlab

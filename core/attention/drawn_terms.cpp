#include "core/attention/drawn_terms.h"

#include <algorithm>

#include "core/attention/visible_keys.h"
#include "core/support/integer.h"

namespace attnlab {
namespace {

/// As an indexer's choices are: in no order, and with the padding last.
void draw_lists(const VisibleEntries& visible, Extent extent, Random& random,
                std::span<int32_t> entries) {
  std::ranges::fill(entries, -1);
  for (int64_t head = 0; head < extent.heads; ++head) {
    const auto list = entries.subspan(head * extent.width, std::min(extent.width, visible.size()));
    visible.draw(random, list);
    random.shuffle(list);
  }
}

}  // namespace

QueryExtents drawn_extents(const Layer& layer, int64_t longest) {
  const Drawn& drawn = layer.drawn;
  const int64_t heads = drawn.list_heads == ListHeads::one  ? 1
                        : drawn.list_heads == ListHeads::kv ? layer.kv_heads
                                                            : layer.q_heads;
  QueryExtents extents;
  if (drawn.top_k) extents.indices = {heads, *drawn.top_k};
  if (drawn.extra_ratio) {
    extents.extra_indices = {
        heads, drawn.extra_top_k.value_or(std::max<int64_t>(drawn_extra_len(layer, longest), 1))};
  }
  if (drawn.tree) extents.parents = {1, 1};
  if (drawn.span) extents.spans = {longest / (2 * *drawn.span) + 1, 2};
  return extents;
}

int64_t drawn_extra_len(const Layer& layer, int64_t kv_len) {
  return layer.drawn.extra_ratio ? kv_len / *layer.drawn.extra_ratio : 0;
}

VisibleEntries::VisibleEntries(const Layer& layer, int64_t kv_len, int64_t position) {
  const auto entries_of = [&](Segment segment) {
    const Span keys = visible_keys(layer.spec, kv_len, position, segment);
    const int64_t block = layer.index_block;
    return keys.empty() ? Span{} : Span{keys.begin / block, ceil_div(keys.end, block)};
  };
  sinks_ = entries_of(Segment::sinks);
  recent_ = entries_of(Segment::recent);
  recent_.begin = std::max(recent_.begin, sinks_.end);
}

// One from each of as many equal runs, which takes no memory.
void VisibleEntries::draw(Random& random, std::span<int32_t> list) const {
  const int64_t count = std::ssize(list);
  for (int64_t run = 0; run < count; ++run) {
    const int64_t begin = run * size() / count;
    const int64_t index = begin + random.below((run + 1) * size() / count - begin);
    list[run] = static_cast<int32_t>(index < sinks_.size() ? sinks_.begin + index
                                                           : recent_.begin + index - sinks_.size());
  }
}

void draw_row(const Layer& layer, const QueryTerm& row, Extent extent, Random random,
              int64_t position, Span drafts, std::span<int32_t> entries) {
  if (row.field == &Case::indices) {
    draw_lists({layer, position + 1, position}, extent, random, entries);
  } else if (row.field == &Case::extra_indices) {
    draw_lists(VisibleEntries(drawn_extra_len(layer, position + 1)), extent, random, entries);
  } else if (row.field == &Case::parents) {
    const int64_t node = position - drafts.begin;
    entries[0] = static_cast<int32_t>(node == 0 ? -1 : (node - 1) / layer.drawn.tree.value());
  } else {
    for (int64_t end = 0; end < std::ssize(entries); ++end)
      entries[end] =
          static_cast<int32_t>(std::min<int64_t>((end + 1) * layer.drawn.span.value(), INT32_MAX));
  }
}

int64_t keys_with_drawn_terms(const Layer& layer, int64_t position, int64_t visible) {
  const Drawn& drawn = layer.drawn;
  const int64_t extra = drawn_extra_len(layer, position + 1);
  const bool lists_fewer = drawn.top_k && *drawn.top_k < ceil_div(visible, layer.index_block);
  return (lists_fewer ? *drawn.top_k * layer.index_block : visible) +
         std::min(extra, drawn.extra_top_k.value_or(extra));
}

}  // namespace attnlab

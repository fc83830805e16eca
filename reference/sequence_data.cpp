#include "reference/sequence_data.h"

#include <algorithm>
#include <cmath>

#include "core/attention/terms.h"

namespace attnlab {
namespace {

/// K or V as the cache stores it. A latent V is the start of the stored key.
SequenceData::Reader stored_side(const Layer& layer, const TokenSource& tokens, RequestId request,
                                 int64_t kv_len, Side side) {
  const Side holder = layer.holder(side);
  const int64_t bytes = layer.dim(holder) * size_of(layer.dtype);
  return [=, &layer, &tokens, codec = layer.codec(side), converts = layer.converts_kv()](
             int64_t key, int64_t head, std::span<double> vector) {
    const std::byte* const given =
        head * bytes + (key < kv_len ? tokens.vectors(holder, request, key)
                                     : tokens.extra_vectors(holder, request, key - kv_len));
    if (!converts) return widen(layer.dtype, given, vector);
    thread_local std::vector<double> whole;
    whole.resize(codec.dim());
    widen(layer.dtype, given, whole);
    codec.round_trip(whole, layer.tensor_scale(side));
    std::copy_n(whole.begin(), vector.size(), vector.begin());
  };
}

const int32_t* integers(const std::byte* row) { return reinterpret_cast<const int32_t*>(row); }

SequenceData::List list_of(const QueryTerm& term, int64_t q_heads, Extent extent,
                           const TermRows& rows) {
  if (extent.heads == 0) return {};
  return [=, &term](int64_t position, int64_t head) {
    const int32_t* list =
        integers(rows(term, position)) + head / (q_heads / extent.heads) * extent.width;
    return std::vector<int64_t>(list, list + extent.width);
  };
}

}  // namespace

SequenceData sequence_data(const Layer& layer, const TokenSource& tokens, RequestId request,
                           int64_t kv_len) {
  SequenceData data{
      .kv_len = kv_len,
      .query =
          [&layer, &tokens, request](int64_t position, int64_t head, std::span<double> vector) {
            const std::byte* token = tokens.query(request, position);
            widen(layer.dtype, token + head * layer.head_dim * size_of(layer.dtype), vector);
          },
      .key = stored_side(layer, tokens, request, kv_len, Side::k),
      .value = stored_side(layer, tokens, request, kv_len, Side::v),
      .extra_len = tokens.extra_len(request, kv_len)};
  const QueryExtents extents = tokens.extents(kv_len);
  add_query_terms(data, layer.q_heads, extents, tokens.drafts(request),
                  [=, &tokens](const QueryTerm& row, int64_t position) {
                    return tokens.term_row(row, extents.*row.extent, request, position);
                  });
  return data;
}

void add_query_terms(SequenceData& data, int64_t q_heads, const QueryExtents& extents, Span drafts,
                     const TermRows& rows) {
  if (extents.mask.heads + extents.bias.heads > 0) {
    data.bias = [=, &mask = query_term("mask"), &bias = query_term("bias")](
                    int64_t position, int64_t head, int64_t key) -> double {
      const auto index = [&](Extent extent) { return head % extent.heads * extent.width + key; };
      if (extents.mask.heads > 0 && rows(mask, position)[index(extents.mask)] == std::byte{0})
        return -INFINITY;
      if (extents.bias.heads == 0) return 0;
      return reinterpret_cast<const float*>(rows(bias, position))[index(extents.bias)];
    };
  }
  if (!extents.picks_keys()) return;
  data.list = list_of(query_term("indices"), q_heads, extents.indices, rows);
  data.extra_list = list_of(query_term("extra_indices"), q_heads, extents.extra_indices, rows);
  data.first_draft = drafts.begin;
  for (int64_t row = drafts.begin; row < drafts.end && extents.parents.heads > 0; ++row)
    data.parents.push_back(*integers(rows(query_term("parents"), row)));
  if (extents.spans.heads == 0) return;
  const int32_t* ends = integers(rows(query_term("spans"), 0));
  for (int64_t span = 0; span < extents.spans.heads; ++span)
    data.spans.push_back({ends[2 * span], ends[2 * span + 1]});
}

}  // namespace attnlab

#include "reference/sequence_data.h"

#include <cmath>
#include "core/attention/terms.h"

namespace attnlab {

SequenceData sequence_data(const Layer& layer, const TokenSource& tokens, RequestId request,
                           int64_t kv_len) {
  const auto read = [&layer, &tokens, request](auto token_at) {
    return [=, &layer, &tokens](int64_t position, int64_t head, std::span<double> vector) {
      const std::byte* token = (tokens.*token_at)(request, position);
      widen(layer.dtype, token + head * vector.size() * size_of(layer.dtype), vector);
    };
  };
  const auto stored = [&layer](auto reader, double scale) -> SequenceData::Reader {
    if (!layer.converts_kv()) return reader;
    return [=, &layer](int64_t position, int64_t head, std::span<double> vector) {
      reader(position, head, vector);
      for (double& value : vector) value = rounded(layer.kv_dtype, value / scale) * scale;
    };
  };
  SequenceData data{.kv_len = kv_len,
                    .query = read(&TokenSource::query),
                    .key = stored(read(&TokenSource::key), layer.k_scale),
                    .value = stored(read(&TokenSource::value), layer.v_scale)};
  if (const QueryExtents extents = tokens.extents(); extents.mask.heads + extents.bias.heads > 0) {
    data.bias = [=, &tokens, &mask = query_term("mask"), &bias = query_term("bias")](
                    int64_t position, int64_t head, int64_t key) {
      return combined_bias(extents, tokens.term_row(mask, request, position),
                           tokens.term_row(bias, request, position), head, key);
    };
  }
  return data;
}

double combined_bias(const QueryExtents& extents, const std::byte* mask, const std::byte* bias,
                     int64_t head, int64_t key) {
  const auto index = [&](Extent extent) { return head % extent.heads * extent.width + key; };
  if (extents.mask.heads > 0 && mask[index(extents.mask)] == std::byte{0}) return -INFINITY;
  return extents.bias.heads > 0 ? reinterpret_cast<const float*>(bias)[index(extents.bias)] : 0;
}

}  // namespace attnlab

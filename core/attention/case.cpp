#include "core/attention/case.h"

#include <algorithm>

#include "core/attention/terms.h"
#include "core/support/integer.h"
#include "core/support/random.h"

namespace attnlab {
namespace {

struct Totals {
  int64_t tokens = 0;
  int64_t keys = 0;
};

Totals totals_of(const std::vector<Lengths>& sequences) {
  Totals totals;
  for (const Lengths& lengths : sequences) {
    require_range("each of q_lens", lengths.q_len, 0, max_position);
    require_range("each of kv_lens", lengths.kv_len, 0, max_position);
    require_range("each of q_offset", lengths.q_offset, -max_position, max_position);
    totals.tokens = checked_sum({totals.tokens, lengths.q_len});
    totals.keys = checked_sum({totals.keys, lengths.kv_len});
  }
  return totals;
}

void require_shape(const char* name, const Tensor& tensor, const char* axes, const Shape& shape) {
  if (tensor.shape() != shape) {
    Shape swapped = tensor.shape();
    if (swapped.size() > 1) std::swap(swapped[0], swapped[1]);
    throw BadInput("{} has shape {}, expected {} = {}{}", name, format_shape(tensor.shape()), axes,
                   format_shape(shape),
                   swapped == shape ? ": its tokens and heads are swapped" : "");
  }
}

void require_dtype(const char* name, const Tensor& tensor, DType dtype) {
  if (tensor.dtype() != dtype) {
    throw BadInput("{} is {}, expected {}", name, name_of(tensor.dtype()), name_of(dtype));
  }
}

void require_per_key(const char* name, const Tensor& tensor, DType dtype, const Case& item) {
  const bool one_head = tensor.shape().size() == 3 && tensor.shape()[1] == 1;
  require_shape(name, tensor, "[tokens, 1 or q_heads, longest kv_len]",
                {item.q.shape()[0], one_head ? 1 : item.layer.q_heads, item.longest_kv_len()});
  require_dtype(name, tensor, dtype);
}

Tensor normal_tensor(DType dtype, const Shape& shape, Random random) {
  std::vector<double> values(bytes_of(DType::u8, shape));
  for (double& value : values) value = random.normal();
  return {dtype, shape, values};
}

}  // namespace

int64_t Case::longest_kv_len() const {
  int64_t longest = 0;
  for (const Lengths& lengths : sequences) longest = std::max(longest, lengths.kv_len);
  return longest;
}

QueryExtents Case::extents() const {
  QueryExtents all;
  for (const QueryTerm& row : query_terms()) {
    if (const auto& tensor = this->*row.field)
      all.*row.extent = {tensor->shape()[1], tensor->shape()[2]};
  }
  return all;
}

void validate(const Case& item) {
  const Layer& layer = item.layer;
  validate(layer);
  const auto [tokens, keys] = totals_of(item.sequences);
  require_shape("q", item.q, "[sum of q_lens, q_heads, dim]",
                {tokens, layer.q_heads, layer.head_dim});
  require_shape("k", item.k, "[sum of kv_lens, kv_heads, dim]",
                {keys, layer.kv_heads, layer.head_dim});
  require_shape("v", item.v, "[sum of kv_lens, kv_heads, v_dim]",
                {keys, layer.kv_heads, layer.v_dim});
  require_dtype("q", item.q, layer.dtype);
  require_dtype("k", item.k, layer.dtype);
  require_dtype("v", item.v, layer.dtype);
  for (const QueryTerm& row : query_terms()) {
    if (const auto& tensor = item.*row.field)
      require_per_key(row.term.name.c_str(), *tensor, row.dtype, item);
  }
  if (item.out)
    require_shape("out", *item.out, "[tokens, q_heads, v_dim]",
                  {tokens, layer.q_heads, layer.v_dim});
  if (item.lse) require_shape("lse", *item.lse, "[tokens, q_heads]", {tokens, layer.q_heads});
}

Case random_case(const Layer& layer, const std::vector<Lengths>& sequences, int64_t seed) {
  const auto [tokens, keys] = totals_of(sequences);
  return {.layer = layer,
          .sequences = sequences,
          .q = normal_tensor(layer.dtype, {tokens, layer.q_heads, layer.head_dim}, {seed, 0}),
          .k = normal_tensor(layer.dtype, {keys, layer.kv_heads, layer.head_dim}, {seed, 1}),
          .v = normal_tensor(layer.dtype, {keys, layer.kv_heads, layer.v_dim}, {seed, 2})};
}

CaseTokens::CaseTokens(const Case& item) : case_(item) {
  for (const Lengths& lengths : item.sequences) {
    first_token_.push_back(first_token_.back() + lengths.q_len);
    first_key_.push_back(first_key_.back() + lengths.kv_len);
  }
}

int64_t CaseTokens::token(RequestId request, int64_t position) const {
  return first_token_[request] + position - case_.sequences[request].q_offset;
}

const std::byte* CaseTokens::query(RequestId request, int64_t position) const {
  return case_.q.row(token(request, position));
}

const std::byte* CaseTokens::key(RequestId request, int64_t position) const {
  return case_.k.row(first_key_[request] + position);
}

const std::byte* CaseTokens::value(RequestId request, int64_t position) const {
  return case_.v.row(first_key_[request] + position);
}

const std::byte* CaseTokens::term_row(const QueryTerm& row, RequestId request,
                                      int64_t position) const {
  const std::optional<Tensor>& tensor = case_.*row.field;
  return tensor ? tensor->row(token(request, position)) : nullptr;
}

}  // namespace attnlab

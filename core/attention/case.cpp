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

void require_form(const QueryTerm& row, const Tensor& tensor, const Case& item) {
  const char* const name = row.term.name.c_str();
  const Layer& layer = item.layer;
  const int64_t tokens = totals_of(item.sequences).tokens;
  const Shape given = tensor.shape().size() == 3 ? tensor.shape() : Shape{0, 0, 0};
  const int64_t heads = given[1] == 1 ? 1 : layer.q_heads;
  switch (row.form) {
    case TermForm::by_key:
      require_shape(name, tensor, "[tokens, 1 or q_heads, longest kv_len]",
                    {tokens, heads, item.longest_kv_len()});
      break;
    case TermForm::list:
      require_shape(
          name, tensor, "[tokens, 1 or kv_heads or q_heads, slots]",
          {tokens, given[1] == layer.kv_heads ? given[1] : heads, std::max<int64_t>(given[2], 1)});
      break;
    case TermForm::single:
      if (given[0] != tokens)
        throw BadInput("{} has {} entries for {} queries", name, given[0], tokens);
      break;
    case TermForm::ranges:
      require_shape(name, tensor, "[sequences, ranges, 2]",
                    {std::ssize(item.sequences), given[1], 2});
  }
  require_dtype(name, tensor, row.dtype);
}

void require_keys(const Case& item, int64_t keys) {
  const Layer& layer = item.layer;
  if (item.extra_indices && item.extra_lens.size() != item.sequences.size()) {
    throw BadInput("extra_lens has {} entries for {} sequences", item.extra_lens.size(),
                   item.sequences.size());
  }
  int64_t extra = 0;
  for (const int64_t length : item.extra_lens) {
    require_range("each of extra_lens", length, 0, INT32_MAX);
    extra += length;
  }
  for (const Side side : layer.stored_sides()) {
    const bool is_k = side == Side::k;
    const auto require = [&](const char* name, const Tensor& tensor, const char* lengths,
                             int64_t rows) {
      const std::string axes =
          fmt::format("[sum of {}, kv_heads, {}]", lengths, is_k ? "dim" : "v_dim");
      require_shape(name, tensor, axes.c_str(), {rows, layer.kv_heads, layer.dim(side)});
      require_dtype(name, tensor, layer.dtype);
    };
    require(is_k ? "k" : "v", item.own(side), "kv_lens", keys);
    if (item.extra_indices)
      require(is_k ? "extra_keys" : "extra_values", item.extra(side), "extra_lens", extra);
  }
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

void validate_query_terms(const Case& item) {
  if (item.layer.index_block != 1 && !item.indices) throw BadInput("index_block needs indices");
  for (const QueryTerm& row : query_terms()) {
    const std::optional<Tensor>& tensor = item.*row.field;
    if (!tensor) continue;
    require_form(row, *tensor, item);
    if (row.validate != nullptr) row.validate(item, *tensor);
  }
}

void validate(const Case& item) {
  const Layer& layer = item.layer;
  validate(layer);
  const auto [tokens, keys] = totals_of(item.sequences);
  require_shape("q", item.q, "[sum of q_lens, q_heads, dim]",
                {tokens, layer.q_heads, layer.head_dim});
  require_dtype("q", item.q, layer.dtype);
  require_keys(item, keys);
  validate_query_terms(item);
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
  for (const int64_t length : item.extra_lens) first_extra_.push_back(first_extra_.back() + length);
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

const std::byte* CaseTokens::term_row(const QueryTerm& row, Extent /*extent*/, RequestId request,
                                      int64_t position) const {
  return (case_.*row.field)
      .value()
      .row(row.form == TermForm::ranges ? request : token(request, position));
}

Span CaseTokens::drafts(RequestId request) const {
  const Lengths& lengths = case_.sequences[request];
  return {lengths.q_offset, lengths.q_offset + lengths.q_len};
}

int64_t CaseTokens::extra_len(RequestId request, int64_t /*kv_len*/) const {
  return case_.extra_lens.empty() ? 0 : case_.extra_lens[request];
}

const std::byte* CaseTokens::extra_vectors(Side side, RequestId request, int64_t index) const {
  return case_.extra(side).row(first_extra_[request] + index);
}

}  // namespace attnlab

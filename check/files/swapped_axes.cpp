// Where there are as many tokens as heads, or one divides the other, a dump in PyTorch's order has
// valid shapes, and only its results show the mistake.
#include <algorithm>

#include "check/files/files.h"

namespace attnlab::conformance {
namespace {

/// With its first two axes swapped.
Tensor transposed(const Tensor& tensor) {
  Shape shape = tensor.shape();
  std::swap(shape[0], shape[1]);
  Tensor swapped(tensor.dtype(), shape);
  const int64_t bytes = swapped.row_bytes() / std::max<int64_t>(shape[1], 1);
  for (int64_t row = 0; row < shape[0]; ++row) {
    for (int64_t column = 0; column < shape[1]; ++column)
      std::copy_n(tensor.row(column) + row * bytes, bytes, swapped.row(row) + column * bytes);
  }
  return swapped;
}

/// The same bytes, with the lengths of the first two axes swapped.
Tensor reshaped(const Tensor& tensor) {
  Shape shape = tensor.shape();
  std::swap(shape[0], shape[1]);
  Tensor same(tensor.dtype(), shape);
  std::ranges::copy(tensor.bytes(), same.bytes().begin());
  return same;
}

bool is_right(const Case& item, const Conventions& conventions) try {
  validate(item);
  const Output output{item.out.value_or(Tensor()), item.lse.value_or(Tensor())};
  return judge(item, output, right_reading(item, conventions), sample_rows(item, 0)).verdict <=
         Verdict::imprecise;
} catch (const BadInput&) {
  return false;
}

}  // namespace

std::string swapped_axes(const Case& item, const Conventions& conventions) {
  if (item.sequences.size() != 1 || !item.out) return "";
  Case other = item;
  other.lse.reset();
  other.out = transposed(reshaped(*item.out));
  if (*other.out != *item.out && is_right(other, conventions))
    return "out is right if its memory is read as [heads, tokens, dim], but it must be [tokens, "
           "heads, dim]";

  other.q = transposed(item.q);
  other.k = transposed(item.k);
  other.v = transposed(item.v);
  other.layer.q_heads = other.q.shape()[1];
  other.layer.kv_heads = other.k.shape()[1];
  other.sequences = {{other.q.shape()[0], other.k.shape()[0]}};
  other.out = transposed(*item.out);
  if (is_right(other, conventions))
    return "it is right if q, k, v and out are read as [heads, tokens, dim], but they must be "
           "[tokens, heads, dim]";
  other.out = item.out;
  if (is_right(other, conventions))
    return "it is right if q, k and v are read as [heads, tokens, dim], but they must be [tokens, "
           "heads, dim]";
  return "";
}

}  // namespace attnlab::conformance

#include "bench/peers/dense_cache.h"

#include <algorithm>
#include <cstring>

#include "core/support/error.h"

namespace attnlab::peers {
namespace {

const std::int32_t* list_of(const Step& step, int64_t request) {
  return step.buffers.indices + step.requests[request].q_begin * step.problem.index_width;
}

void require_plain_lists(const Step& step) {
  const attnlab_problem& problem = step.problem;
  const bool is_plain = step.tokens() == step.batch() && problem.index_heads == 1 &&
                        problem.index_block == 1 && problem.window == 0;
  if (!is_plain ||
      std::count(list_of(step, 0), list_of(step, 0) + step.batch() * problem.index_width, -1) > 0)
    throw Unsupported(
        "peers take lists only in a decode with no window: one full list of single keys for each "
        "request");
}

/// Row r of `to` gets the key key_of(request, r).
template <class KeyOf>
void gather(const Step& step, Side side, const View& to, const KeyOf& key_of) {
  const int64_t element = size_of(to.dtype);
  const int64_t run = to.strides[3] == 1 ? to.shape[3] : 1;
#pragma omp parallel for collapse(2)
  for (int64_t request = 0; request < to.shape[0]; ++request) {
    for (int64_t row = 0; row < to.shape[2]; ++row) {
      const std::byte* const from = step.cached(side, request, key_of(request, row), 0);
      const int64_t head_stride =
          (side == Side::k ? step.problem.k_strides : step.problem.v_strides).head;
      for (int64_t head = 0; head < to.shape[1]; ++head) {
        for (int64_t column = 0; column < to.shape[3]; column += run) {
          std::memcpy(to.at(request, head, row, column),
                      from + (head * head_stride + column) * element, run * element);
        }
      }
    }
  }
}

}  // namespace

DenseCache make_dense_cache(const Step& step, Span given, bool transposes_v) {
  const bool is_listed = step.buffers.indices != nullptr;
  if (is_listed) require_plain_lists(step);
  const int64_t keys = is_listed ? step.problem.index_width : given.size();
  const auto room = [&](int64_t rows, int64_t width) {
    return allocate(step.kv_dtype(), {step.batch(), step.problem.kv_heads, rows, width});
  };
  const int64_t v_width = step.row_elements(Side::v);
  const bool shares_k = step.problem.latent != 0 && !transposes_v;
  const View k = room(keys, step.row_elements(Side::k));
  View v = shares_k ? k : transposes_v ? room(v_width, keys).swapped(2) : room(keys, v_width);
  v.shape[3] = v_width;

  const Call fill = [=] {
    const auto key_of = [&](int64_t request, int64_t row) {
      return is_listed ? list_of(step, request)[row] : given.begin + row;
    };
    gather(step, Side::k, k, key_of);
    if (!shares_k) gather(step, Side::v, v, key_of);
  };
  if (is_listed) return {k, v, fill};
  fill();
  return {k, v};
}

}  // namespace attnlab::peers

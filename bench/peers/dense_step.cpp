#include "bench/peers/dense_step.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace attnlab::peers {
namespace {

DType dtype_of(const attnlab_problem& problem) {
  if (problem.dtype == ATTNLAB_F32) return DType::f32;
  return problem.dtype == ATTNLAB_F16 ? DType::f16 : DType::bf16;
}

}  // namespace

template <class Visit>
void DenseStep::each_query(const QueryTile& tile, const View& view, const Visit& visit) const {
  const int64_t bytes = group_ * problem_.head_dim * size_of(dtype_);
  for (int64_t sequence = 0; sequence < problem_.batch; ++sequence) {
    for (int64_t query = 0; query < view.shape[2] / group_; ++query) {
      const int64_t token = problem_.sequences[sequence].q_begin + tile.first_query + query;
      for (int64_t head = 0; head < problem_.kv_heads; ++head) {
        visit(row_of(view, sequence, head, query * group_),
              (token * problem_.kv_heads + head) * bytes, bytes);
      }
    }
  }
}

DenseStep::DenseStep(const attnlab_problem& problem, const attnlab_buffers& buffers,
                     int64_t tile_queries)
    : problem_(problem),
      sequence_(problem.sequences[0]),
      dtype_(dtype_of(problem)),
      group_(problem.q_heads / problem.kv_heads) {
  const View k = gather_cache(buffers, buffers.k_cache, problem.k_strides);
  const View v = gather_cache(buffers, buffers.v_cache, problem.v_strides);
  for (int64_t first = 0; first < sequence_.q_len; first += tile_queries) {
    const int64_t queries = std::min(tile_queries, sequence_.q_len - first);
    QueryTile tile{.first_query = first, .first_key = first_given(first)};
    const auto slice = [&](View whole) {
      whole.data = row_of(whole, 0, 0, tile.first_key - first_given(0));
      whole.shape[2] = sequence_.q_offset + first + queries - tile.first_key;
      return whole;
    };
    tile.k = slice(k);
    tile.v = slice(v);
    tile.q = allocate({problem.batch, problem.kv_heads, queries * group_, problem.head_dim});
    tile.out = allocate(tile.q.shape);
    if (sequence_.q_len > 1) tile.mask = make_mask(tile);
    each_query(tile, tile.q, [&](std::byte* rows, int64_t offset, int64_t bytes) {
      std::memcpy(rows, static_cast<const std::byte*>(buffers.q) + offset, bytes);
    });
    tiles_.push_back(tile);
  }
}

void DenseStep::scatter_output(const attnlab_buffers& buffers) const {
  for (const QueryTile& tile : tiles_) {
    each_query(tile, tile.out, [&](const std::byte* rows, int64_t offset, int64_t bytes) {
      std::memcpy(static_cast<std::byte*>(buffers.out) + offset, rows, bytes);
    });
  }
}

// Through the device, so that peers get huge pages as attnlab's own kernel does.
View DenseStep::allocate(const std::array<int64_t, 4>& shape) {
  const auto [batch, heads, rows, width] = shape;
  memory_.push_back(cpu_device().allocate(batch * heads * rows * width * size_of(dtype_)));
  return {memory_.back().get(), shape, {heads * rows * width, rows * width, width, 1}};
}

std::byte* DenseStep::row_of(const View& view, int64_t sequence, int64_t head, int64_t row) const {
  const int64_t element =
      sequence * view.strides[0] + head * view.strides[1] + row * view.strides[2];
  return view.data + element * size_of(dtype_);
}

int64_t DenseStep::first_visible(int64_t query) const {
  if (problem_.window == 0) return 0;
  return std::max<int64_t>(sequence_.q_offset + query - problem_.window + 1, 0);
}

/// With a mask in any case, a few hidden keys cost less than the tails of an odd-sized product.
int64_t DenseStep::first_given(int64_t query) const {
  const int64_t step = sequence_.q_len > 1 ? 16 : 1;
  return first_visible(query) / step * step;
}

View DenseStep::gather_cache(const attnlab_buffers& buffers, const void* cache,
                             attnlab_strides strides) {
  const int64_t first = first_given(0);
  const View dense =
      allocate({problem_.batch, problem_.kv_heads, sequence_.kv_len - first, problem_.head_dim});
  const int64_t element_bytes = size_of(dtype_);
  for (int64_t sequence = 0; sequence < problem_.batch; ++sequence) {
    const std::int32_t* const pages = buffers.page_table + sequence * problem_.table_width;
    for (int64_t key = first; key < sequence_.kv_len; ++key) {
      // The slots of keys that no query sees may hold anything.
      const int64_t held = std::max(key, first_visible(0));
      const int64_t token = pages[held / problem_.page_size] * strides.page +
                            held % problem_.page_size * strides.token;
      for (int64_t head = 0; head < problem_.kv_heads; ++head) {
        const int64_t offset = (token + head * strides.head) * element_bytes;
        std::memcpy(row_of(dense, sequence, head, key - first),
                    static_cast<const std::byte*>(cache) + offset,
                    problem_.head_dim * element_bytes);
      }
    }
  }
  return dense;
}

View DenseStep::make_mask(const QueryTile& tile) {
  const int64_t rows = tile.q.shape[2];
  const int64_t keys = tile.k.shape[2];
  const auto hidden_before = [&](const QueryTile& each) {
    return first_visible(each.first_query + rows / group_ - 1) - each.first_key;
  };
  // Tiles deep in a window all have one mask, which then stays in the processor's caches.
  if (!tiles_.empty()) {
    const QueryTile& last = tiles_.back();
    const bool same_shape = last.mask.shape[2] == rows && last.mask.shape[3] == keys;
    if (same_shape && hidden_before(last) == hidden_before(tile)) return last.mask;
  }
  const View mask = allocate({1, 1, rows, keys});
  std::vector<double> line(keys);
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t query = tile.first_query + row / group_;
    std::ranges::fill(line, -INFINITY);
    std::fill(line.begin() + (first_visible(query) - tile.first_key),
              line.begin() + (sequence_.q_offset + query + 1 - tile.first_key), 0);
    narrow(dtype_, line, row_of(mask, 0, 0, row));
  }
  return mask;
}

}  // namespace attnlab::peers

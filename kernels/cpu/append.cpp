// Work:   a task copies up to 64 tokens of one sequence, for all heads.
// Bytes:  each new element is read once and written once.
// Losses: small dims, since each head's row is a separate copy.
#include "kernels/cpu/append.h"

#include <array>
#include <cstring>

#include "core/cache/cache_side.h"
#include "core/support/parallel_for.h"
#include "kernels/cpu/paged_rows.h"

namespace attnlab::cpu {
namespace {

constexpr int64_t run_tokens = 64;

/// K or V.
struct AppendedSide {
  const void* fresh;  ///< [appended tokens, kv_heads, dim]
  void* cache;
  Strides strides;
  Conversion conversion;
};

/// A key's row among the step's new tokens.
int64_t new_token(const Sequence& sequence, int64_t key) {
  return sequence.append_begin + key - (sequence.kv_len - sequence.append_len);
}

void copy_run(const Problem& problem, const Buffers& buffers, int64_t sequence_index, Span keys,
              const AppendedSide& side, ConvertRow convert) {
  const Sequence& sequence = problem.sequences[sequence_index];
  const PagedRows rows(buffers.page_table + sequence_index * problem.table_width,
                       problem.pages.page_size, side.strides);
  std::array<int64_t, run_tokens> offsets;
  rows.locate(keys, keys, offsets.data());

  const int64_t heads = problem.layer.kv_heads;
  const int64_t element_bytes = size_of(problem.layer.kv_dtype.dtype);
  const int64_t row_bytes = side.conversion.dim * size_of(problem.layer.dtype);
  const auto* from = static_cast<const std::byte*>(side.fresh) +
                     new_token(sequence, keys.begin) * heads * row_bytes;
  for (int64_t token = 0; token < keys.size(); ++token) {
    for (int64_t head = 0; head < heads; ++head, from += row_bytes) {
      const int64_t offset = offsets[token] + rows.head_offset(head);
      std::byte* const to = static_cast<std::byte*>(side.cache) + offset * element_bytes;
      if (convert != nullptr) {
        convert(side.conversion, from, to);
      } else {
        std::memcpy(to, from, row_bytes);
      }
    }
  }
}

/// The same for a format with a codec, without SIMD.
void encode_run(const Problem& problem, const Buffers& buffers, int64_t sequence_index, Span keys,
                Side side) {
  const Layer& layer = problem.layer;
  const Sequence& sequence = problem.sequences[sequence_index];
  const CacheSide cache(layer, problem.pages, buffers.cache, side);
  const std::int32_t* const pages = buffers.page_table + sequence_index * problem.table_width;
  const int64_t page_size = problem.pages.page_size;
  const int64_t row_bytes = layer.dim(side) * size_of(layer.dtype);
  const auto* from =
      static_cast<const std::byte*>(side == Side::k ? buffers.k_new : buffers.v_new) +
      new_token(sequence, keys.begin) * layer.kv_heads * row_bytes;
  for (int64_t key = keys.begin; key < keys.end; ++key) {
    for (int64_t head = 0; head < layer.kv_heads; ++head, from += row_bytes)
      cache.store({pages[key / page_size], key % page_size}, head, from);
  }
}

}  // namespace

Appender::Appender(const Problem& problem, ConvertRow convert)
    : problem_(problem), convert_(problem.layer.converts_kv() ? convert : nullptr) {
  for (int64_t index = 0; index < std::ssize(problem.sequences); ++index) {
    const int64_t end = problem.sequences[index].kv_len;
    for (int64_t key = end - problem.sequences[index].append_len; key < end; key += run_tokens) {
      runs_.push_back({index, {key, std::min(key + run_tokens, end)}});
    }
  }
}

void Appender::run(const Buffers& buffers) const {
  const Layer& layer = problem_.layer;
  const AppendedSide k{buffers.k_new,
                       buffers.k_cache,
                       problem_.pages.k,
                       {layer.dtype, layer.kv_dtype.dtype, layer.k_scale, layer.head_dim}};
  const AppendedSide v{buffers.v_new,
                       buffers.v_cache,
                       problem_.pages.v,
                       {layer.dtype, layer.kv_dtype.dtype, layer.v_scale, layer.v_dim}};
  parallel_for(std::ssize(runs_), problem_.options.threads, [&](int64_t index, int /*thread*/) {
    const auto [sequence, keys] = runs_[index];
    for (const Side side : layer.stored_sides()) {
      if (is_encoded(layer.kv_dtype)) {
        encode_run(problem_, buffers, sequence, keys, side);
      } else {
        copy_run(problem_, buffers, sequence, keys, side == Side::k ? k : v, convert_);
      }
    }
  });
}

}  // namespace attnlab::cpu

// Work:   a task copies up to 64 tokens of one sequence, for all heads.
// Bytes:  each new element is read once and written once.
// Losses: small dims, since each head's row is a separate copy.
#include "kernels/cpu/append.h"

#include <array>
#include <cstring>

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

void copy_run(const Problem& problem, const Buffers& buffers, int64_t sequence_index, Span keys,
              const AppendedSide& side, ConvertRow convert) {
  const Sequence& sequence = problem.sequences[sequence_index];
  const PagedRows rows(problem, buffers, sequence_index, side.strides);
  std::array<int64_t, run_tokens> offsets;
  rows.locate(keys, keys, offsets.data());

  const int64_t heads = problem.layer.kv_heads;
  const int64_t element_bytes = size_of(problem.layer.kv_dtype);
  const int64_t row_bytes = side.conversion.dim * size_of(problem.layer.dtype);
  const int64_t first =
      sequence.append_begin + keys.begin - (sequence.kv_len - sequence.append_len);
  const auto* from = static_cast<const std::byte*>(side.fresh) + first * heads * row_bytes;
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
                       {layer.dtype, layer.kv_dtype, layer.k_scale, layer.head_dim}};
  const AppendedSide v{buffers.v_new,
                       buffers.v_cache,
                       problem_.pages.v,
                       {layer.dtype, layer.kv_dtype, layer.v_scale, layer.v_dim}};
  parallel_for(std::ssize(runs_), problem_.options.threads, [&](int64_t index, int /*thread*/) {
    for (const AppendedSide& side : {k, v}) {
      copy_run(problem_, buffers, runs_[index].sequence, runs_[index].keys, side, convert_);
    }
  });
}

}  // namespace attnlab::cpu

// The device functions of the `cuda` kernel, as its host side sees them.
#pragma once

#include "kernels/cuda/paged_view.h"
#include "kernels/cuda/tiled/tuning.h"
#include "kernels/cuda/tiled/work.h"

namespace attnlab::cuda {

/// Where the rows of a tile lie in q, out, lse and the workspace.
struct RowMap {
  Divisor group;
  int kv_heads;

  /// Counted from tile.first_token.
  __host__ __device__ int token(const RowTile& tile, int row) const {
    return group.quotient(tile.first_head + row);
  }
  __host__ __device__ int head(const RowTile& tile, int row, int kv_head) const {
    return kv_head * group.value() + group.remainder(tile.first_head + row);
  }
  __host__ __device__ int64_t index(const RowTile& tile, int row, int kv_head) const {
    const int q_heads = kv_heads * group.value();
    return int64_t{tile.first_token + token(tile, row)} * q_heads + head(tile, row, kv_head);
  }
  __host__ __device__ int64_t part_index(int64_t part_row, int kv_head) const {
    return part_row * kv_heads + kv_head;
  }
};

struct Results {
  void* out;        // [tokens, q_heads, dim]
  float* lse;       // [tokens, q_heads]
  float* part_out;  // [part rows, kv_heads, dim]
  float* part_lse;  // [part rows, kv_heads]
};

/// Block b runs item b / kv_heads for KV head b % kv_heads.
struct TiledArguments {
  const WorkItem* items;
  const VisibleKeys<int>* visible;  // [tokens]
  RowMap map;
  const void* q;              // [tokens, q_heads, dim]
  PagedView k, v;             // strides count 16 bits, even for fp8
  const int32_t* page_table;  // [batch, table_width]
  int64_t table_width;
  Divisor page_size;
  float scale;                // times k_scale, and divided by any softcap
  float softcap;              // 0: none
  const float* alibi_slopes;  // [q_heads] or null
  const float* sink_logits;   // [q_heads] or null
  Results results;
  float v_scale;  // of an fp8 cache
};

struct TiledFunction {
  void (*function)(TiledArguments);
  int rows, keys;  // of a tile
  unsigned threads;
  size_t shared_bytes;
};

/// `function` is null for a dim that has no instance.
TiledFunction tiled_function_f16(int dim, CodePath path);
TiledFunction tiled_function_bf16(int dim, CodePath path);
/// In the decode shape, which is the only one for an fp8 cache.
TiledFunction tiled_function_fp8(attnlab_dtype dtype, int dim);

struct JoinArguments {
  const SplitRows* splits;
  RowMap map;
  int dim;
  Results results;
};

/// Queues the merge of `count` splits, of which the tallest has `most_rows`.
void join_splits(attnlab_dtype dtype, const JoinArguments& arguments, int64_t count, int most_rows,
                 void* stream);

}  // namespace attnlab::cuda

// The device functions of the `cuda` kernel, as its host side sees them.
#pragma once

#include <vector>

#include "kernels/cuda/key_rules.h"
#include "kernels/cuda/paged_view.h"
#include "kernels/cuda/tiled/planner.h"
#include "kernels/cuda/tiled/shapes.h"

namespace attnlab::cuda {

/// Where the rows of a tile lie in q, out and lse.
struct RowMap {
  Divisor group;
  int q_heads;

  /// Counted from the task's first token.
  __device__ int token(const Task& task, int row) const {
    return group.quotient(task.rows.first_head + row);
  }
  __device__ int head(const Task& task, int row) const {
    return task.kv_head * group.value() + group.remainder(task.rows.first_head + row);
  }
  __device__ int64_t index(const Task& task, int row) const {
    return (task.rows.first_token + token(task, row)) * q_heads + head(task, row);
  }
};

/// How q·k becomes a score in base 2.
struct Scoring {
  /// Without a softcap or ALiBi, a positive scale is left to the softmax, which applies it for
  /// free. Then `factor` is the scale; else it is 1.
  bool transforms;
  float factor;
  float scale;                // times k_scale, and divided by any softcap
  float softcap;              // 0: none
  const float* alibi_slopes;  // [q_heads] or null
  const float* sink_logits;   // [q_heads] or null
};

struct Results {
  void* out;        // [tokens, q_heads, v_dim]
  float* lse;       // [tokens, q_heads]
  int part_rows;    // that the workspace holds
  float* part_out;  // [part_rows, v_dim]
  float* part_lse;  // [2, part_rows], in base 2
};

/// Zero between launches.
struct Counters {
  unsigned* tickets;
  unsigned* arrivals;  // [part_rows]
};

/// Where a packed row keeps each run of 32 channels. Offsets count bytes.
struct Packing {
  enum Codes { int8, fp8, uint4 } codes;
  int row_bytes;
  int coded_runs;  // any later ones are in bf16, at `tail`
  Divisor group_runs;
  int first_codes, codes_step;   // of a group
  int first_scale, scale_bytes;  // 0 bytes: no scales
  int scale_step;
  int tail;
};

struct TiledArguments {
  const attnlab_sequence* sequences;
  Capacity capacity;
  Schedule schedule;
  KeyRules rules;
  Divisor page_size;
  RowMap map;
  const void* q;  // [tokens, q_heads, dim]
  Cache own, extra;
  Packing packings[2];  // of K and V
  Scoring scoring;
  Results results;
  Counters counters;
};

struct TiledFunction {
  void (*function)(TiledArguments);
  Instance instance;
  size_t shared_bytes;
};

enum class Family { plain, bytes, wide };

/// One file compiles each of these, so that they build side by side.
template <attnlab_dtype dtype, Family family>
std::vector<TiledFunction> tiled_functions();

}  // namespace attnlab::cuda

#pragma once

#include "kernels/cuda/visible_keys.h"

namespace attnlab::cuda {

struct Query {
  VisibleKeys<int64_t> keys;
  int64_t position;
  int64_t sequence;
};

struct SimpleArguments {
  attnlab_problem problem;
  attnlab_buffers buffers;
  const Query* queries;  // [tokens]
};

/// The most channels of the output that one block computes.
constexpr int simple_block_channels = 256;

/// A block is one warp. Block (x, y) takes row x of the output, and its y-th run of channels.
void (*simple_function(attnlab_dtype dtype, attnlab_dtype kv_dtype))(SimpleArguments);

}  // namespace attnlab::cuda

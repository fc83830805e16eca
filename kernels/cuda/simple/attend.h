#pragma once

#include "kernels/cuda/capacity.h"
#include "kernels/cuda/key_rules.h"
#include "kernels/cuda/paged_view.h"

namespace attnlab::cuda {

struct SimpleArguments {
  attnlab_problem problem;
  attnlab_buffers buffers;
  Capacity capacity;
  KeyRules rules;
  Cache own, extra;
};

/// The most channels of the output that one block computes.
constexpr int simple_block_channels = 256;

/// A block is one warp. Block (x, y, z) takes head x % q_heads of sequence x / q_heads, every
/// gridDim.y-th of its queries from the y-th on, and their z-th run of channels.
void (*simple_function(attnlab_dtype dtype, attnlab_dtype kv_dtype))(SimpleArguments);

}  // namespace attnlab::cuda

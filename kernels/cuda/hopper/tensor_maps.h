// Describes q and the cache to TMA. Encoding a map is host arithmetic: it queues and allocates
// nothing.
#pragma once

#include <cudaTypedefs.h>

#include <array>

#include "kernels/cuda/hopper/functions.h"

namespace attnlab::cuda {

/// TMA's limit on a stride, in bytes.
constexpr int64_t tensor_stride_limit = int64_t{1} << 40;

class TensorMaps {
 public:
  /// A box of q has as many whole tokens as fit in the tile.
  TensorMaps(const attnlab_problem& problem, const HopperTile& tile);

  unsigned query_rows() const { return box_tokens_ * group_; }

  CUtensorMap for_queries(const void* q) const;
  CUtensorMap for_cache(const PagedView& view) const;

 private:
  /// A map's innermost axis is the channels. This describes each of the other three.
  struct Axis {
    int64_t extent, stride_bytes, box = 1;
  };
  CUtensorMap encode(const void* base, const std::array<Axis, 3>& axes) const;

  PFN_cuTensorMapEncodeTiled_v12000 encode_;
  int64_t dim_, group_, kv_heads_, tokens_, page_size_;
  unsigned box_tokens_, tile_keys_;
};

}  // namespace attnlab::cuda

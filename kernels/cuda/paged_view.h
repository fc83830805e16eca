// Where a cache's rows lie, and how they are stored.
#pragma once

#include <attnlab/plugin.h>
#include <cuda_runtime_api.h>

#include "core/attention/row_codec.h"

namespace attnlab::cuda {

/// An array of a cache. Its strides count bytes.
struct PagedView {
  void* base;
  attnlab_strides strides;

  __host__ __device__ std::byte* row(int64_t page, int64_t slot, int64_t head) const {
    return static_cast<std::byte*>(base) + page * strides.page + slot * strides.token +
           head * strides.head;
  }
};

/// How the rows of K or of V are stored.
struct RowFormat {
  int dim;
  int bytes;  // in the main array
  bool is_grouped;
  Grouping grouping;
  RowShape shape;
};

/// K or V of a cache.
struct CacheSide {
  PagedView rows, scales, biases;  // the last two at their first group
  RowFormat format;
  float scale;  // value = stored * scale
};

struct Cache {
  CacheSide k, v;
  const int32_t* page_table;  // [batch, table_width]
  int64_t table_width;
};

/// What a problem says of its caches, read once for a plan.
class CacheLayout {
 public:
  explicit CacheLayout(const attnlab_problem& problem);

  const RowFormat& k() const { return own_.k.format; }
  const RowFormat& v() const { return own_.v.format; }
  /// Whether every row of K and V starts and ends on a multiple of 16 bytes.
  bool rows_are_aligned() const;

  Cache own(const attnlab_buffers& buffers) const;
  Cache extra(const attnlab_buffers& buffers) const;

 private:
  Cache with_arrays(const attnlab_cache& arrays) const;

  Cache own_;  // without its pointers
  int64_t extra_table_width_;
};

}  // namespace attnlab::cuda

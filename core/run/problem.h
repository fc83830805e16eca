// What a kernel is told about one step. The plain structs are those of the plugin interface.
#pragma once

#include <attnlab/plugin.h>

#include <map>
#include <string>
#include <vector>

#include "core/attention/features.h"
#include "core/attention/token_source.h"
#include "core/support/option.h"

namespace attnlab {

using Sequence = attnlab_sequence;
using Strides = attnlab_strides;
using Buffers = attnlab_buffers;
using CacheArrays = attnlab_cache;

struct KernelOptions {
  int threads = 1;
  bool batch_invariant = false;
  Tuning tuning;

  bool operator==(const KernelOptions&) const = default;
};

struct PageLayout {
  int64_t page_size = 0;
  Strides k{};
  Strides v{};
  Strides k_scales{};  ///< in bytes; of the biases too
  Strides v_scales{};

  const Strides& strides(Side side) const { return side == Side::k ? k : v; }
  const Strides& scale_strides(Side side) const { return side == Side::k ? k_scales : v_scales; }
};

/// Everything about a step but its data.
struct Problem {
  Layer layer;
  PageLayout pages;
  std::vector<Sequence> sequences;
  int64_t table_width = 0;  ///< entries in a row of the page table
  QueryExtents extents;
  KernelOptions options;
  std::vector<int64_t> extra_lens;  ///< of each sequence, if there are extra keys
  int64_t extra_table_width = 0;

  int64_t query_tokens() const;
  int64_t appended_tokens() const;
  /// What a kernel must declare to be given this problem.
  Features features() const;
};

/// Joins results over disjoint sets of keys into the result over their union. Device memory.
struct Merge {
  DType dtype = DType::f32;
  int64_t parts = 0;
  int64_t rows = 0;
  int64_t v_dim = 0;
  const void* part_out = nullptr;   ///< [parts, rows, v_dim]
  const float* part_lse = nullptr;  ///< [parts, rows]; -inf where a part saw nothing
  void* out = nullptr;              ///< [rows, v_dim]
  float* lse = nullptr;             ///< [rows]
};

}  // namespace attnlab

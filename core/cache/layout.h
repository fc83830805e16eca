// How a cache's elements lie in memory. docs/cache.md draws the layouts.
#pragma once

#include <optional>

#include <array>
#include "core/run/problem.h"

namespace attnlab {

enum class CacheKind { paged, contiguous, rotating };
constexpr auto choices(CacheKind) { return std::array{"paged", "contiguous", "rotating"}; }

enum class Layout { nhd, hnd, fused, layered, custom };
constexpr auto choices(Layout) { return std::array{"nhd", "hnd", "fused", "layered", "custom"}; }

/// What the memory that holds no live key is set to.
enum class Filler {
  nan,
  large,  ///< large but finite
  zero,
  none,  ///< never touched, so that a huge sparse cache costs nothing
};
constexpr auto choices(Filler) { return std::array{"nan", "large", "zero"}; }

struct CacheOptions {
  CacheKind kind = CacheKind::paged;
  Layout layout = Layout::nhd;
  int64_t page_size = 16;
  int64_t token_pad = 0;
  int64_t page_pad = 0;
  /// For Layout::custom. If only one is given, K and V both use it.
  std::optional<Strides> k_strides;
  std::optional<Strides> v_strides;

  int64_t seed = 0;  ///< of the order of a paged cache's pages
  /// More pages, with the lowest ids, that are handed out last. For tests of large page ids.
  int64_t spare_pages = 0;
  Filler filler = Filler::nan;
  /// Overwrites keys with the filler as they leave the window, and checks that append and attend
  /// leave the rest of the cache alone. For tests: it is slow.
  bool audit = false;
  /// Only the pages that are not spare get the filler, and no padding, so the rest costs no memory.
  bool sparse = false;
};

/// Layout::layered is the view of the second of this many layers.
inline constexpr int64_t layered_layers = 4;

/// All the arrays lie in one allocation, at offsets of their own.
struct Geometry {
  /// Where a side's first scale and first bias lie, in bytes.
  struct ScaleOffsets {
    int64_t scales = 0, biases = 0;
  };

  PageLayout layout;
  int64_t pages = 0;
  int64_t k_offset = 0;  ///< in elements
  int64_t v_offset = 0;
  ScaleOffsets k_scales, v_scales;
  int64_t bytes = 0;
};

/// What a token takes in a cache with no padding, scales included.
int64_t token_bytes(const Layer& layer);

/// Throws BadInput.
void validate(const CacheOptions& options, const Spec& spec);

/// Throws BadInput for strides that make elements overlap and for sizes that overflow.
Geometry lay_out(const Layer& layer, const CacheOptions& options, int64_t pages);

}  // namespace attnlab

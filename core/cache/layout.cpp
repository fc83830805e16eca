#include "core/cache/layout.h"

#include <algorithm>
#include <array>

#include "core/support/integer.h"

namespace attnlab {
namespace {

/// K, V, or the scales of either.
struct Array {
  const char* name;
  int64_t pages, tokens, heads, dim;
  Strides strides{};

  /// From its first element to just past its last.
  int64_t span() const {
    return checked_sum({checked_product({pages - 1, strides.page}),
                        checked_product({tokens - 1, strides.token}),
                        checked_product({heads - 1, strides.head}), dim});
  }
};

/// Strides with no gaps except token_pad, as if K and V did not share pages.
Strides dense_strides(const Array& side, const CacheOptions& options) {
  if (options.layout == Layout::hnd) {
    const int64_t token = side.dim + options.token_pad;
    const int64_t head = checked_product({side.tokens, token});
    return {.page = checked_product({side.heads, head}), .token = token, .head = head};
  }
  const int64_t token = side.heads * side.dim + options.token_pad;
  return {.page = checked_product({side.tokens, token}), .token = token, .head = side.dim};
}

Strides custom_strides(const std::optional<Strides>& own, const std::optional<Strides>& other,
                       int64_t token_pad) {
  Strides strides = own.value_or(other.value_or(Strides{}));
  strides.token += token_pad;
  return strides;
}

/// Two vectors overlap if some move along the three axes, not all zero, changes the offset by less
/// than the dim. This test is exact, so interleaved strides pass. It tries the two shorter axes and
/// solves for the longest.
bool overlaps(const Array& side) {
  struct Axis {
    int64_t extent, stride;
  };
  std::array<Axis, 3> axes{{{side.pages, side.strides.page},
                            {side.tokens, side.strides.token},
                            {side.heads, side.strides.head}}};
  const auto too_tight = [&](const Axis& axis) {
    return axis.extent > 1 && axis.stride < side.dim;
  };
  if (std::ranges::any_of(axes, too_tight)) return true;

  std::ranges::sort(axes, {}, &Axis::extent);
  const auto [inner, middle, longest] = axes;
  for (int64_t i = 0; i < inner.extent; ++i) {
    for (int64_t j = i == 0 ? 1 : 1 - middle.extent; j < middle.extent; ++j) {
      const int64_t moved = std::abs(i * inner.stride + j * middle.stride);
      const int64_t below = moved / longest.stride;
      for (const int64_t steps : {below, below + 1}) {
        if (steps < longest.extent && std::abs(moved - steps * longest.stride) < side.dim) {
          return true;
        }
      }
    }
  }
  return false;
}

void require_apart(const Array& side) {
  if (!overlaps(side)) return;
  throw BadInput(
      "{} strides {}:{}:{} (page:token:head) make elements overlap in {} pages of {} tokens, {} "
      "heads and dim {}",
      side.name, side.strides.page, side.strides.token, side.strides.head, side.pages, side.tokens,
      side.heads, side.dim);
}

constexpr int64_t array_alignment = 256;

int64_t aligned(int64_t offset) {
  return checked_product({ceil_div(offset, array_alignment), array_alignment});
}

/// With its pads counted in the units that keep a format's scales aligned.
CacheOptions in_elements(CacheOptions options, const RowCodec& codec) {
  const int64_t unit = codec.alignment();
  for (const auto& given : {options.k_strides, options.v_strides}) {
    if (!given || (given->page % unit == 0 && given->token % unit == 0 && given->head % unit == 0))
      continue;
    throw BadInput("strides count bytes in {}, and must be multiples of {}: got {}",
                   to_text(codec.format()), unit, to_text(*given));
  }
  options.token_pad *= unit;
  options.page_pad *= unit;
  return options;
}

/// Lays out the codes, or the plain numbers. A latent V takes K's array.
Geometry lay_out_rows(const Layer& layer, const CacheOptions& options, int64_t pages) {
  Array k{"K", pages, options.page_size, layer.kv_heads, layer.codec(Side::k).main_elements()};
  Array v{"V", pages, options.page_size, layer.kv_heads, layer.codec(Side::v).main_elements()};
  const bool custom = options.layout == Layout::custom;
  k.strides = custom ? custom_strides(options.k_strides, options.v_strides, options.token_pad)
                     : dense_strides(k, options);
  v.strides = custom ? custom_strides(options.v_strides, options.k_strides, options.token_pad)
                     : dense_strides(v, options);

  Geometry geometry{.pages = pages};
  const bool shared_pages = options.layout == Layout::fused || options.layout == Layout::layered;
  if (shared_pages) {
    const bool layered = options.layout == Layout::layered;
    const int64_t both = checked_sum({k.strides.page, layer.latent ? 0 : v.strides.page});
    geometry.k_offset = layered ? both : 0;
    geometry.v_offset = checked_sum({geometry.k_offset, k.strides.page});
    k.strides.page = v.strides.page = checked_product({both, layered ? layered_layers : 1});
  }
  for (Array* side : {&k, &v})
    side->strides.page = checked_sum({side->strides.page, options.page_pad});
  if (layer.latent) {
    v = k;
    geometry.v_offset = geometry.k_offset;
  } else if (!shared_pages) {
    geometry.v_offset = aligned(k.span());
  }
  const int64_t elements = shared_pages ? checked_product({pages, k.strides.page})
                                        : checked_sum({geometry.v_offset, v.span()});
  geometry.bytes = checked_product({elements, size_of(layer.kv_dtype.dtype)});
  if (custom) {
    require_apart(k);
    require_apart(v);
  }
  geometry.layout = {options.page_size, k.strides, v.strides};
  return geometry;
}

/// Scales that lie apart get arrays behind the rest, in the same order of axes. Their pages are
/// padded if those of the codes are.
Geometry::ScaleOffsets add_scales(const RowCodec& codec, Side side, int64_t heads,
                                  const CacheOptions& options, Geometry& geometry) {
  const RowShape& shape = codec.shape();
  Strides& strides = side == Side::k ? geometry.layout.k_scales : geometry.layout.v_scales;
  if (!codec.keeps_scales_apart()) {
    const int64_t rows = side == Side::k ? geometry.k_offset : geometry.v_offset;
    strides = geometry.layout.strides(side);
    return {rows + shape.scales.first, rows + shape.biases.first};
  }
  constexpr int64_t most_padding = 64;
  Array scales{"", geometry.pages, options.page_size, heads, shape.groups * shape.scales.step};
  scales.strides = dense_strides(scales, {.layout = options.layout});
  scales.strides.page += std::min(options.page_pad, most_padding);
  strides = scales.strides;
  const auto add_array = [&] {
    const int64_t offset = aligned(geometry.bytes);
    geometry.bytes = checked_sum({offset, scales.span()});
    return offset;
  };
  return {add_array(), codec.format().has_bias() ? add_array() : 0};
}

}  // namespace

int64_t token_bytes(const Layer& layer) {
  int64_t bytes = 0;
  for (const Side side : layer.stored_sides()) bytes += layer.kv_heads * layer.codec(side).bytes();
  return bytes;
}

void validate(const CacheOptions& options, const Spec& spec) {
  require_range("page_size", options.page_size, 1, INT32_MAX);
  require_range("token_pad", options.token_pad, 0, max_position);
  require_range("page_pad", options.page_pad, 0, max_position);
  for (const auto& given : {options.k_strides, options.v_strides}) {
    const Strides strides = given.value_or(Strides{});
    for (const int64_t stride : {strides.page, strides.token, strides.head}) {
      require_range("a stride", stride, 0, max_position);
    }
  }
  const bool has_strides = options.k_strides || options.v_strides;
  if (options.layout == Layout::custom && !has_strides) {
    throw BadInput("the custom layout needs k_strides or v_strides (page:token:head)");
  }
  if (options.layout != Layout::custom && has_strides) {
    throw BadInput("k_strides and v_strides need the custom layout");
  }
  if (options.kind == CacheKind::rotating && !spec.window) {
    throw BadInput("a rotating cache needs a window");
  }
}

Geometry lay_out(const Layer& layer, const CacheOptions& options, int64_t pages) {
  validate(options, layer.spec);
  const CacheOptions resolved = in_elements(options, layer.codec(Side::k));
  Geometry geometry = lay_out_rows(layer, resolved, pages);
  if (!layer.kv_dtype.grouping) return geometry;
  geometry.k_scales = add_scales(layer.codec(Side::k), Side::k, layer.kv_heads, resolved, geometry);
  if (layer.latent) {
    geometry.v_scales = geometry.k_scales;
    geometry.layout.v_scales = geometry.layout.k_scales;
  } else {
    geometry.v_scales =
        add_scales(layer.codec(Side::v), Side::v, layer.kv_heads, resolved, geometry);
  }
  return geometry;
}

}  // namespace attnlab

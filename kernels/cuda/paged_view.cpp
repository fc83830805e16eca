#include "kernels/cuda/paged_view.h"

#include <bit>

namespace attnlab::cuda {
namespace {

DType plain_dtype(attnlab_dtype dtype) {
  if (dtype == ATTNLAB_FP8_E5M2) return DType::fp8_e5m2;
  return static_cast<DType>(std::countr_zero<unsigned>(dtype));
}

CacheFormat format_of(const attnlab_problem& problem) {
  if (problem.kv_dtype != ATTNLAB_BYTES) return plain_dtype(problem.kv_dtype);
  CacheFormat format;
  from_text(problem.kv_format, format);
  return format;
}

CacheSide describe_side(const attnlab_problem& problem, int dim, attnlab_strides strides,
                        attnlab_strides scale_strides, float scale) {
  const CacheFormat format = format_of(problem);
  const RowCodec codec(format, plain_dtype(problem.dtype), dim);
  const int64_t size = size_of(format.dtype);
  return {.rows = {nullptr, {strides.page * size, strides.token * size, strides.head * size}},
          .scales = {nullptr, scale_strides},
          .biases = {nullptr, scale_strides},
          .format = {.dim = dim,
                     .bytes = static_cast<int>(codec.main_elements() * size),
                     .is_grouped = format.grouping.has_value(),
                     .grouping = format.grouping.value_or(Grouping{}),
                     .shape = codec.shape()},
          .scale = scale};
}

}  // namespace

CacheLayout::CacheLayout(const attnlab_problem& problem)
    : own_{.k = describe_side(problem, problem.head_dim, problem.k_strides, problem.k_scale_strides,
                              problem.k_scale),
           .v = problem.latent != 0 ? own_.k
                                    : describe_side(problem, problem.v_dim, problem.v_strides,
                                                    problem.v_scale_strides, problem.v_scale),
           .table_width = problem.table_width},
      extra_table_width_(problem.extra_table_width) {}

bool CacheLayout::rows_are_aligned() const {
  const attnlab_strides &k = own_.k.rows.strides, &v = own_.v.rows.strides;
  const int64_t low_bits = own_.k.format.bytes | own_.v.format.bytes | k.page | k.token | k.head |
                           v.page | v.token | v.head;
  return low_bits % 16 == 0;
}

Cache CacheLayout::own(const attnlab_buffers& buffers) const {
  attnlab_cache arrays = buffers.cache;
  arrays.k = buffers.k_cache;
  arrays.v = buffers.v_cache;
  Cache cache = with_arrays(arrays);
  cache.page_table = buffers.page_table;
  return cache;
}

Cache CacheLayout::extra(const attnlab_buffers& buffers) const {
  Cache cache = with_arrays(buffers.extra);
  cache.page_table = buffers.extra_page_table;
  cache.table_width = extra_table_width_;
  return cache;
}

Cache CacheLayout::with_arrays(const attnlab_cache& arrays) const {
  Cache cache = own_;
  cache.k.rows.base = arrays.k;
  cache.k.scales.base = arrays.k_scales;
  cache.k.biases.base = arrays.k_biases;
  cache.v.rows.base = arrays.v;
  cache.v.scales.base = arrays.v_scales;
  cache.v.biases.base = arrays.v_biases;
  return cache;
}

}  // namespace attnlab::cuda

#include "kernels/cuda/hopper/tensor_maps.h"

#include <algorithm>

#include "kernels/cuda/runtime.h"

namespace attnlab::cuda {
namespace {

/// Looked up at run time, not linked, so that the module loads on a machine with no driver.
PFN_cuTensorMapEncodeTiled_v12000 find_encoder() {
  void* function = nullptr;
  check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000,
                                         cudaEnableDefault),
        "finding cuTensorMapEncodeTiled");
  if (function == nullptr) throw Unsupported("the driver has no cuTensorMapEncodeTiled");
  return reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(function);
}

}  // namespace

TensorMaps::TensorMaps(const attnlab_problem& problem, const HopperTile& tile)
    : encode_(find_encoder()),
      dim_(problem.head_dim),
      group_(problem.q_heads / problem.kv_heads),
      kv_heads_(problem.kv_heads),
      tokens_(std::max<int64_t>(Capacity(problem).tokens, 1)),
      page_size_(std::min(problem.page_size, tiled_length_limit)),
      box_tokens_(tile.rows / group_),
      tile_keys_(tile.keys) {}

CUtensorMap TensorMaps::for_queries(const void* q) const {
  const int64_t row_bytes = dim_ * int64_t{sizeof(uint16_t)};
  return encode(q, {{{group_, row_bytes, group_},
                     {kv_heads_, group_ * row_bytes},
                     {tokens_, kv_heads_ * group_ * row_bytes, box_tokens_}}});
}

CUtensorMap TensorMaps::for_cache(const PagedView& view) const {
  if (page_size_ < tile_keys_) return {};  // no tile lies within a page
  // The number of pages is unknown, and not needed: only those in the page table are asked for.
  return encode(view.base, {{{kv_heads_, view.strides.head},
                             {page_size_, view.strides.token, tile_keys_},
                             {INT32_MAX, view.strides.page}}});
}

CUtensorMap TensorMaps::encode(const void* base, const std::array<Axis, 3>& axes) const {
  std::array<cuuint64_t, 4> extents{static_cast<cuuint64_t>(dim_)};
  std::array<cuuint64_t, 3> stride_bytes{};
  std::array<cuuint32_t, 4> box{panel_columns}, steps{1, 1, 1, 1};
  for (size_t index = 0; index < axes.size(); ++index) {
    extents[index + 1] = axes[index].extent;
    stride_bytes[index] = axes[index].stride_bytes;
    box[index + 1] = axes[index].box;
  }
  CUtensorMap map;
  const CUresult status =
      encode_(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, extents.size(), const_cast<void*>(base),
              extents.data(), stride_bytes.data(), box.data(), steps.data(),
              CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
              CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS) {
    throw std::runtime_error("cuTensorMapEncodeTiled failed with error " + std::to_string(status));
  }
  return map;
}

}  // namespace attnlab::cuda

#include "kernels/cuda/hopper/tensor_maps.h"

#include <algorithm>
#include <numeric>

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

/// The longest run, up to a warp's lanes, that never or seldom crosses the end of a page.
unsigned run_keys_for(uint64_t page_size) {
  constexpr uint64_t longest = 32;
  return std::clamp(std::bit_floor(page_size / 8), std::gcd(page_size, longest), longest);
}

}  // namespace

TensorMaps::TensorMaps(const attnlab_problem& problem, unsigned tile_rows)
    : encode_(find_encoder()),
      dim_(problem.head_dim),
      group_(problem.q_heads / problem.kv_heads),
      kv_heads_(problem.kv_heads),
      page_size_(std::min(problem.page_size, tiled_length_limit)),
      box_tokens_(tile_rows / group_),
      run_keys_(run_keys_for(page_size_)) {
  for (int64_t index = 0; index < problem.batch; ++index) {
    tokens_ = std::max(tokens_, problem.sequences[index].q_begin + problem.sequences[index].q_len);
  }
}

CUtensorMap TensorMaps::for_queries(const void* q) const {
  return encode(q, {{{group_, dim_, group_},
                     {kv_heads_, group_ * dim_},
                     {tokens_, kv_heads_ * group_ * dim_, box_tokens_}}});
}

CacheMaps TensorMaps::for_cache(const PagedView& view) const {
  // The number of pages is unknown, and not needed: only those in the page table are asked for.
  const auto with_box = [&](int64_t slots) {
    return encode(view.base, {{{kv_heads_, view.strides.head},
                               {page_size_, view.strides.token, slots},
                               {INT32_MAX, view.strides.page}}});
  };
  return {.run = with_box(run_keys_), .key = with_box(1)};
}

CUtensorMap TensorMaps::encode(const void* base, const std::array<Axis, 3>& axes) const {
  std::array<cuuint64_t, 4> extents{static_cast<cuuint64_t>(dim_)};
  std::array<cuuint64_t, 3> stride_bytes{};
  std::array<cuuint32_t, 4> box{panel_columns}, steps{1, 1, 1, 1};
  for (size_t index = 0; index < axes.size(); ++index) {
    extents[index + 1] = axes[index].extent;
    stride_bytes[index] = axes[index].stride * sizeof(uint16_t);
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

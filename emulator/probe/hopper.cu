// The code of hopper_forms.def: mbarriers, TMA and wgmma. A block is one warpgroup. Its tile of
// shared memory starts as a copy of all the operands, and a copy moves one Result for each of its
// threads.
#include "emulator/probe/hopper.h"

#include <cuda.h>
#include <cudaTypedefs.h>

#include <stdexcept>

namespace attnlab::probe {
namespace {

constexpr unsigned copy_bytes = block_threads * sizeof(uint4);
constexpr unsigned row_bytes = 128;  ///< of the operands and of the results, as tensors of uint16

struct Maps {
  CUtensorMap plain, swizzle_32, swizzle_64, swizzle_128;  ///< of the operands: [256, 64]
  CUtensorMap paged;  ///< of the same as [16 pages, 8 slots, 2 heads, 64], with a box of one row
  CUtensorMap results;
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

constexpr unsigned tile_chunks = probe_threads * sizeof(Operands) / sizeof(uint4);

__device__ unsigned shared_address(const void* pointer) {
  return unsigned(__cvta_generic_to_shared(pointer));
}

struct Block {
  const uint4* operands;
  uint4* results;  ///< this block's
  const uint4* tile;
  unsigned barrier;      ///< for one arrival
  unsigned own_barrier;  ///< this thread's, not initialised
};

__device__ void initialize(unsigned barrier, unsigned count) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(count) : "memory");
}

__device__ uint64_t arrive(unsigned barrier) {
  uint64_t phase;
  asm volatile("mbarrier.arrive.shared::cta.b64 %0, [%1];" : "=l"(phase) : "r"(barrier) : "memory");
  return phase;
}

__device__ void arrive_and_expect(unsigned barrier, unsigned bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

#define ASK_BARRIER(how, phase)                                                \
  asm volatile("{ .reg .pred ended; mbarrier." how                             \
               ".shared::cta.b64 ended, [%1], %2; selp.u32 %0, 1, 0, ended; }" \
               : "=r"(answer)                                                  \
               : "r"(barrier), phase                                           \
               : "memory")

__device__ unsigned has_ended(unsigned barrier, uint64_t phase) {
  unsigned answer;
  ASK_BARRIER("test_wait", "l"(phase));
  return answer;
}

__device__ unsigned parity_has_ended(unsigned barrier, unsigned parity) {
  unsigned answer;
  ASK_BARRIER("test_wait.parity", "r"(parity));
  return answer;
}

__device__ void wait_for_first_phase(unsigned barrier) {
  for (unsigned answer = 0; answer == 0;) ASK_BARRIER("try_wait.parity", "r"(0));
}

/// For each parity, a bit for each arrival: whether that phase had ended before it.
__device__ uint4 count_arrivals(const Block& block) {
  initialize(block.own_barrier, 1 + blockIdx.x);
  uint4 seen{};
  for (int arrival = 0; arrival < 24; ++arrival) {
    seen.x |= parity_has_ended(block.own_barrier, 0) << arrival;
    seen.y |= parity_has_ended(block.own_barrier, 1) << arrival;
    arrive(block.own_barrier);
  }
  return seen;
}

__device__ uint4 drop_out(const Block& block) {
  const unsigned barrier = block.own_barrier;
  initialize(barrier, 2);
  const uint64_t first = arrive(barrier);
  const unsigned too_early = has_ended(barrier, first);
  asm volatile("mbarrier.arrive_drop.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
  const unsigned after_both = has_ended(barrier, first);
  return {too_early, after_both, has_ended(barrier, arrive(barrier))};
}

__device__ uint4 count_bytes(const Block& block) {
  const unsigned barrier = block.own_barrier;
  initialize(barrier, 1);
  arrive_and_expect(barrier, 16 * (1 + blockIdx.x));
  uint4 seen{};
  for (unsigned part = 0; part <= blockIdx.x; ++part) {
    asm volatile("mbarrier.complete_tx.relaxed.cta.shared::cta.b64 [%0], 16;" ::"r"(barrier)
                 : "memory");
    seen.x |= parity_has_ended(barrier, 0) << part;
    seen.y |= parity_has_ended(barrier, 1) << part;
  }
  return seen;
}

/// start(tile) must start loads of `copy_bytes` in all.
template <class Start>
__device__ uint4 load(const Block& block, Start start) {
  if (threadIdx.x == 0) {
    arrive_and_expect(block.barrier, copy_bytes);
    start(shared_address(block.tile));
  }
  wait_for_first_phase(block.barrier);
  return block.tile[threadIdx.x];
}

/// start(tile) must start a store to the block's results.
template <class Start>
__device__ uint4 store(const Block& block, Start start) {
  if (threadIdx.x == 0) {
    start(shared_address(block.tile));
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
  }
  __syncthreads();
  return __ldcg(block.results + threadIdx.x);
}

#define INTO_TILE ".shared::cluster.global.mbarrier::complete_tx::bytes"

__device__ uint4 load_range(const Block& block) {
  return load(block, [&](unsigned tile) {
    asm volatile("cp.async.bulk" INTO_TILE " [%0], [%1], %2, [%3];" ::"r"(tile),
                 "l"(__cvta_generic_to_global(block.operands + 3 + blockIdx.x)), "r"(copy_bytes),
                 "r"(block.barrier)
                 : "memory");
  });
}

__device__ uint4 load_box(const Block& block, const CUtensorMap& map, int column, int row) {
  return load(block, [&](unsigned tile) {
    asm volatile("cp.async.bulk.tensor.2d" INTO_TILE " [%0], [%1, {%2, %3}], [%4];" ::"r"(tile),
                 "l"(&map), "r"(column), "r"(row + int(blockIdx.x)), "r"(block.barrier)
                 : "memory");
  });
}

/// As for small pages: most boxes start within the swizzle's pattern, not at its beginning.
__device__ uint4 load_rows(const Block& block, const CUtensorMap& map) {
  return load(block, [&](unsigned tile) {
    for (unsigned row = 0; row < copy_bytes / row_bytes; ++row) {
      asm volatile("cp.async.bulk.tensor.4d" INTO_TILE
                   " [%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(tile + row * row_bytes),
                   "l"(&map), "r"(0), "r"(row % 2), "r"(blockIdx.x), "r"(row * 7 % 16),
                   "r"(block.barrier)
                   : "memory");
    }
  });
}

__device__ uint4 store_range(const Block& block) {
  return store(block, [&](unsigned tile) {
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(
                     __cvta_generic_to_global(block.results)),
                 "r"(tile + 16), "r"(copy_bytes)
                 : "memory");
  });
}

__device__ uint4 add_to_range(const Block& block) {
  block.results[threadIdx.x] = block.operands[threadIdx.x + 1];
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  return store(block, [&](unsigned tile) {
    asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%0], [%1], %2;" ::"l"(
                     __cvta_generic_to_global(block.results)),
                 "r"(tile), "r"(copy_bytes)
                 : "memory");
  });
}

__device__ uint4 store_box(const Block& block, const CUtensorMap& map) {
  return store(block, [&](unsigned tile) {
    asm volatile(
        "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];" ::"l"(&map),
        "r"(0), "r"(blockIdx.x * copy_bytes / row_bytes), "r"(tile)
        : "memory");
  });
}

struct Descriptor {
  uint64_t offset, leading, stride, swizzle;

  __device__ uint64_t bits(const Block& block) const {
    const uint64_t mode = swizzle == 128 ? 1 : swizzle == 64 ? 2 : swizzle == 32 ? 3 : 0;
    return (shared_address(block.tile) + offset) / 16 | leading / 16 << 16 | stride / 16 << 32 |
           mode << 62;
  }
};

enum class Product { f16, bf16, negated, transposed, tf32, e4m3 };

// clang-format off
#define SUMS_4(i) "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])
#define SUMS_16(i) SUMS_4(i), SUMS_4((i) + 1), SUMS_4((i) + 2), SUMS_4((i) + 3)
#define PLACES_10(tens) \
  "%" #tens "0, %" #tens "1, %" #tens "2, %" #tens "3, %" #tens "4, " \
  "%" #tens "5, %" #tens "6, %" #tens "7, %" #tens "8, %" #tens "9, "
#define WGMMA(shape, operands)                                                          \
  asm volatile("wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.m64n128" shape " {" \
               PLACES_10() PLACES_10(1) PLACES_10(2) PLACES_10(3) PLACES_10(4) PLACES_10(5) \
               "%60, %61, %62, %63}, " operands ";"                                     \
               "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"      \
               : SUMS_16(0), SUMS_16(4), SUMS_16(8), SUMS_16(12)                        \
               : "l"(a.bits(block)), "l"(b.bits(block)), "r"(own.x), "r"(own.y), "r"(own.z), "r"(own.w) \
               : "memory")
// clang-format on

/// A thread has 16 groups of four sums. Between them, the blocks and the threads return each group.
template <Product product>
__device__ uint4 multiply(const Block& block, Descriptor a, Descriptor b) {
  const uint4 own = block.operands[threadIdx.x];
  float sums[16][4];
#pragma unroll
  for (int i = 0; i < 64; ++i) sums[i / 4][i % 4] = float(i - 32) / 64;
  if constexpr (product == Product::f16) WGMMA("k16.f32.f16.f16", "%64, %65, 1, 1, 1, 0, 0");
  if constexpr (product == Product::bf16) WGMMA("k16.f32.bf16.bf16", "%64, %65, 1, 1, 1, 0, 0");
  if constexpr (product == Product::negated) WGMMA("k16.f32.bf16.bf16", "%64, %65, 0, -1, 1, 0, 0");
  if constexpr (product == Product::transposed)
    WGMMA("k16.f32.bf16.bf16", "{%66, %67, %68, %69}, %65, 1, 1, 1, 1");
  if constexpr (product == Product::tf32) WGMMA("k8.f32.tf32.tf32", "%64, %65, 1, 1, 1");
  if constexpr (product == Product::e4m3) WGMMA("k32.f32.e4m3.e4m3", "%64, %65, 1, 1, 1");
  uint4 result{};
#pragma unroll
  for (unsigned group = 0; group < 16; ++group) {
    if (group != (2 * blockIdx.x + threadIdx.x / 4) % 16) continue;
    result = {__float_as_uint(sums[group][0]), __float_as_uint(sums[group][1]),
              __float_as_uint(sums[group][2]), __float_as_uint(sums[group][3])};
  }
  return result;
}

#endif

__global__ void run_hopper_form(int form, const __grid_constant__ Maps maps, const uint4* operands,
                                uint4* results) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  __shared__ alignas(1024) uint4 tile[tile_chunks];
  __shared__ uint64_t barriers[1 + block_threads];
  const Block block{operands, results + blockIdx.x * block_threads, tile, shared_address(barriers),
                    shared_address(barriers + 1 + threadIdx.x)};
  for (unsigned chunk = threadIdx.x; chunk < tile_chunks; chunk += block_threads)
    tile[chunk] = operands[(chunk + 259 * blockIdx.x) % tile_chunks];
  if (threadIdx.x == 0) initialize(block.barrier, 1);
  asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();

  constexpr int first = __COUNTER__ + 1;
#define HOPPER_FORM(name, inputs, result, tolerance, ...) \
  case __COUNTER__ - first:                               \
    block.results[threadIdx.x] = __VA_ARGS__;             \
    break;
  switch (form) {
#include "emulator/probe/hopper_forms.def"
  }
#endif
}

/// A tensor of uint16 with no padding. Extents start with the innermost.
CUtensorMap encode(void* base, const std::vector<cuuint64_t>& extents,
                   const std::vector<cuuint32_t>& box, CUtensorMapSwizzle swizzle) {
  void* function = nullptr;
  cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault);
  if (function == nullptr) throw std::runtime_error("the driver has no cuTensorMapEncodeTiled");
  std::vector<cuuint64_t> strides{row_bytes};
  while (strides.size() + 1 < extents.size())
    strides.push_back(strides.back() * extents[strides.size()]);
  const std::vector<cuuint32_t> steps(box.size(), 1);
  CUtensorMap map;
  const CUresult status = reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(function)(
      &map, CU_TENSOR_MAP_DATA_TYPE_UINT16, extents.size(), base, extents.data(), strides.data(),
      box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
      CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS)
    throw std::runtime_error("cuTensorMapEncodeTiled failed with error " + std::to_string(status));
  return map;
}

}  // namespace

bool has_hopper_forms() {
  cudaFuncAttributes kernel{};
  return cudaFuncGetAttributes(&kernel, run_hopper_form) == cudaSuccess && kernel.ptxVersion == 90;
}

void launch_hopper_form(int index, Operands* operands, uint4* results) {
  constexpr cuuint32_t columns = row_bytes / 2, rows = copy_bytes / row_bytes;
  const std::vector<cuuint64_t> matrix{columns, probe_threads * sizeof(Operands) / row_bytes};
  const Maps maps{
      .plain = encode(operands, matrix, {columns, rows}, CU_TENSOR_MAP_SWIZZLE_NONE),
      .swizzle_32 = encode(operands, matrix, {columns / 4, rows * 4}, CU_TENSOR_MAP_SWIZZLE_32B),
      .swizzle_64 = encode(operands, matrix, {columns / 2, rows * 2}, CU_TENSOR_MAP_SWIZZLE_64B),
      .swizzle_128 = encode(operands, matrix, {columns, rows}, CU_TENSOR_MAP_SWIZZLE_128B),
      .paged =
          encode(operands, {columns, 2, 8, 16}, {columns, 1, 1, 1}, CU_TENSOR_MAP_SWIZZLE_128B),
      .results = encode(results, {columns, probe_threads * sizeof(uint4) / row_bytes},
                        {columns, rows}, CU_TENSOR_MAP_SWIZZLE_128B)};
  run_hopper_form<<<probe_threads / block_threads, block_threads>>>(
      index, maps, reinterpret_cast<const uint4*>(operands), results);
}

}  // namespace attnlab::probe

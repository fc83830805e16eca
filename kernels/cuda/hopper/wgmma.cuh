// The wgmma instructions: sum[64 x N] += a[64 x 16] b[16 x N], by the four warps of a warpgroup.
// Each warp has 16 rows of `sum`, and of `a` where that is in registers, laid out as for mma.sync.
#pragma once

#include "kernels/cuda/primitives/instructions.cuh"

namespace attnlab::cuda {

/// Orders what was done to registers before the products that follow.
__device__ inline void open_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

/// Closes a group of products.
__device__ inline void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits for all but the latest `Pending` groups.
template <int Pending>
__device__ void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

/// The compiler does not know that wgmma is asynchronous. Placed next to a fence or a wait, this
/// keeps it from moving other uses of the register across that.
__device__ inline void pin(float& value) { asm volatile("" : "+f"(value)::"memory"); }
__device__ inline void pin(uint32_t& value) { asm volatile("" : "+r"(value)::"memory"); }

/// Describes to wgmma an operand in the 128-byte swizzle, whose runs of 8 rows lie end to end.
/// `panel_bytes` is the stride between panels of 64 columns. Only a transposed operand uses it.
__device__ inline uint64_t matrix_descriptor(const void* first, unsigned panel_bytes) {
  constexpr uint64_t eight_rows = 1024, swizzle_128 = 1;
  const uint32_t low = shared_address(first) / 16 + (panel_bytes / 16 << 16);
  return low | eight_rows / 16 << 32 | swizzle_128 << 62;
}

/// The descriptor of the operand `bytes` further on.
__device__ inline uint64_t advanced(uint64_t descriptor, unsigned bytes) {
  return descriptor >> 32 << 32 | (static_cast<uint32_t>(descriptor) + bytes / 16);
}

// PTX takes each accumulator as an operand of its own.
#define ATTNLAB_SUMS_8(i) "+f"(sum[i][0]), "+f"(sum[i][1]), "+f"(sum[i][2]), "+f"(sum[i][3])
#define ATTNLAB_SUMS_32(i) \
  ATTNLAB_SUMS_8(i), ATTNLAB_SUMS_8((i) + 1), ATTNLAB_SUMS_8((i) + 2), ATTNLAB_SUMS_8((i) + 3)
#define ATTNLAB_SUMS_64 ATTNLAB_SUMS_32(0), ATTNLAB_SUMS_32(4)
#define ATTNLAB_SUMS_128 ATTNLAB_SUMS_64, ATTNLAB_SUMS_32(8), ATTNLAB_SUMS_32(12)
#define ATTNLAB_PLACES_64                                                  \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define ATTNLAB_PLACES_128                                                           \
  ATTNLAB_PLACES_64                                                                  \
  ", "                                                                               \
  "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define ATTNLAB_WGMMA_OF(type, n, operands, ...)                               \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type \
               " {" ATTNLAB_PLACES_##n "}, " operands ";"                      \
               : ATTNLAB_SUMS_##n                                              \
               : __VA_ARGS__)
#define ATTNLAB_WGMMA(...)                 \
  if constexpr (std::is_same_v<T, half>) { \
    ATTNLAB_WGMMA_OF("f16", __VA_ARGS__);  \
  } else {                                 \
    ATTNLAB_WGMMA_OF("bf16", __VA_ARGS__); \
  }

// The operands after `a` and `b` say whether to add, the signs of both, and which are transposed.

/// `a` and `b` are in shared memory, `b` as N rows of 16. If `Adds` is false, `sum` is overwritten.
template <class T, unsigned N, bool Adds>
__device__ void start_product(float (*sum)[4], uint64_t a, uint64_t b) {
  static_assert(N == 64 || N == 128);
  if constexpr (N == 64) {
    ATTNLAB_WGMMA(64, "%32, %33, %34, 1, 1, 0, 0", "l"(a), "l"(b), "n"(int{Adds}))
  } else {
    ATTNLAB_WGMMA(128, "%64, %65, %66, 1, 1, 0, 0", "l"(a), "l"(b), "n"(int{Adds}))
  }
}

/// With `a` in registers, and `b` as 16 rows of N.
template <class T, unsigned N>
__device__ void start_product(float (*sum)[4], const Fragment& a, uint64_t b) {
  static_assert(N == 64 || N == 128);
  const uint32_t* pairs = a.pairs;
  if constexpr (N == 64) {
    ATTNLAB_WGMMA(64, "{%32, %33, %34, %35}, %36, 1, 1, 1, 1", "r"(pairs[0]), "r"(pairs[1]),
                  "r"(pairs[2]), "r"(pairs[3]), "l"(b))
  } else {
    ATTNLAB_WGMMA(128, "{%64, %65, %66, %67}, %68, 1, 1, 1, 1", "r"(pairs[0]), "r"(pairs[1]),
                  "r"(pairs[2]), "r"(pairs[3]), "l"(b))
  }
}

#undef ATTNLAB_SUMS_8
#undef ATTNLAB_SUMS_32
#undef ATTNLAB_SUMS_64
#undef ATTNLAB_SUMS_128
#undef ATTNLAB_PLACES_64
#undef ATTNLAB_PLACES_128
#undef ATTNLAB_WGMMA_OF
#undef ATTNLAB_WGMMA

}  // namespace attnlab::cuda

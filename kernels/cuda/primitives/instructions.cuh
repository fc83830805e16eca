// The PTX instructions that CUDA C++ has no name for.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

namespace attnlab::cuda {

__device__ inline uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

/// Starts to fill 16 bytes with the first `bytes` from global memory, and zeros after them.
__device__ inline void start_copy(void* shared, const void* global, int bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(shared_address(shared)), "l"(global), "r"(bytes)
               : "memory");
}

/// Stores to global memory without a branch, which would keep the shuffles around it apart.
__device__ inline void store_if(bool wanted, void* global, uint2 value) {
  asm volatile(
      "{ .reg .pred wanted;\n"
      "setp.ne.u32 wanted, %0, 0;\n"
      "@wanted st.global.v2.u32 [%1], {%2, %3}; }" ::"r"(uint32_t{wanted}),
      "l"(global), "r"(value.x), "r"(value.y)
      : "memory");
}

__device__ inline void store_if(bool wanted, float* global, float value) {
  asm volatile(
      "{ .reg .pred wanted;\n"
      "setp.ne.u32 wanted, %0, 0;\n"
      "@wanted st.global.f32 [%1], %2; }" ::"r"(uint32_t{wanted}),
      "l"(global), "f"(value)
      : "memory");
}

/// Closes a group of this thread's copies.
__device__ inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits until all but the latest `Pending` groups of every thread of the block have landed.
template <int Pending>
__device__ void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
  __syncthreads();
}

/// Waits for `Threads` threads at a named barrier, and returns whether any of them has voted.
template <unsigned Threads>
__device__ bool meet(unsigned barrier, bool vote) {
  uint32_t result;
  asm volatile(
      "{ .reg .pred vote;\n"
      "setp.ne.u32 vote, %1, 0;\n"
      "bar.red.or.pred vote, %2, %3, vote;\n"
      "selp.u32 %0, 1, 0, vote; }"
      : "=r"(result)
      : "r"(uint32_t{vote}), "r"(barrier), "n"(Threads)
      : "memory");
  return result;
}

/// Orders this thread's accesses, and those that a barrier has put before them, for all blocks.
__device__ inline void fence_device() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }

/// A lane's share of four 8 x 8 matrices of 16-bit values: a pair from each.
struct Fragment {
  uint32_t pairs[4];
};

/// Lanes 8m ... 8m + 7 name the rows of matrix m.
__device__ inline Fragment load_matrices(const void* row) {
  Fragment to;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to.pairs[0]), "=r"(to.pairs[1]), "=r"(to.pairs[2]), "=r"(to.pairs[3])
               : "r"(shared_address(row))
               : "memory");
  return to;
}

__device__ inline Fragment load_matrices_transposed(const void* row) {
  Fragment to;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to.pairs[0]), "=r"(to.pairs[1]), "=r"(to.pairs[2]), "=r"(to.pairs[3])
               : "r"(shared_address(row))
               : "memory");
  return to;
}

/// sum[16 x 8] += a[16 x 16] b[16 x 8], on a tensor core.
template <class T>
__device__ void multiply_add(float (&sum)[4], const Fragment& a, uint32_t b_low, uint32_t b_high) {
#define ATTNLAB_MMA(type)                                                                        \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                            \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"            \
               : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])                          \
               : "r"(a.pairs[0]), "r"(a.pairs[1]), "r"(a.pairs[2]), "r"(a.pairs[3]), "r"(b_low), \
                 "r"(b_high))
  if constexpr (std::is_same_v<T, half>) {
    ATTNLAB_MMA("f16");
  } else {
    ATTNLAB_MMA("bf16");
  }
#undef ATTNLAB_MMA
}

/// Two values rounded to T, the first in the low half.
template <class T>
__device__ uint32_t pack(float first, float second) {
  uint32_t pair;
  if constexpr (std::is_same_v<T, half>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  }
  return pair;
}

/// Likewise, but f16 stops at its largest number.
template <class T>
__device__ uint32_t pack_finite(float first, float second) {
  if constexpr (!std::is_same_v<T, half>) return pack<T>(first, second);
  uint32_t pair;
  asm("cvt.rn.satfinite.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

/// 2^x in one instruction: within 2 ulp, and 0 where it would be subnormal.
__device__ inline float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// 1 / x in one instruction, within 1 ulp.
__device__ inline float fast_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

}  // namespace attnlab::cuda

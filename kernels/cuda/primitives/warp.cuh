// What the lanes of a warp do together. Every lane must make the call.
#pragma once

#include <cstdint>

namespace attnlab::cuda {

constexpr unsigned warp_lanes = 32;
constexpr unsigned all_lanes = 0xffffffff;

__device__ inline unsigned lane_index() { return threadIdx.x % warp_lanes; }
__device__ inline unsigned warp_index() { return threadIdx.x / warp_lanes; }

/// Reduces over each run of `Lanes` neighbouring lanes, which all get the same result.
template <unsigned Lanes = warp_lanes>
__device__ float lanes_max(float value) {
#pragma unroll
  for (unsigned step = Lanes / 2; step > 0; step /= 2) {
    value = fmaxf(value, __shfl_xor_sync(all_lanes, value, step));
  }
  return value;
}

template <unsigned Lanes = warp_lanes>
__device__ float lanes_sum(float value) {
#pragma unroll
  for (unsigned step = Lanes / 2; step > 0; step /= 2) {
    value += __shfl_xor_sync(all_lanes, value, step);
  }
  return value;
}

__device__ inline float from_lane(float value, unsigned lane) {
  return __shfl_sync(all_lanes, value, lane);
}

/// `lane` counts within this lane's run of `Lanes` neighbours.
template <unsigned Lanes, class T>
__device__ T* from_lane(T* pointer, unsigned lane) {
  const auto bits = reinterpret_cast<uintptr_t>(pointer);
  return reinterpret_cast<T*>(__shfl_sync(all_lanes, bits, lane, Lanes));
}

}  // namespace attnlab::cuda

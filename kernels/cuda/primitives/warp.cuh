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

template <unsigned Lanes = warp_lanes, class T>
__device__ T lanes_sum(T value) {
#pragma unroll
  for (unsigned step = Lanes / 2; step > 0; step /= 2) {
    value += __shfl_xor_sync(all_lanes, value, step);
  }
  return value;
}

/// The sum over this lane and those before it.
__device__ inline int running_sum(int value) {
#pragma unroll
  for (unsigned step = 1; step < warp_lanes; step *= 2) {
    const int earlier = __shfl_up_sync(all_lanes, value, step);
    if (lane_index() >= step) value += earlier;
  }
  return value;
}

template <class T>
__device__ T from_lane(T value, unsigned lane) {
  return __shfl_sync(all_lanes, value, lane);
}

template <class T>
__device__ T* from_lane(T* pointer, unsigned lane) {
  return reinterpret_cast<T*>(from_lane(reinterpret_cast<uintptr_t>(pointer), lane));
}

/// Shows ptxas that the whole warp has the same value. It may then keep that in a uniform register,
/// and knows that a branch on it leaves the warp together.
__device__ inline int uniform(int value) { return from_lane(value, 0); }

}  // namespace attnlab::cuda

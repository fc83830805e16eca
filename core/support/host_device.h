#pragma once

/// Marks a function that CUDA kernels share with the host, and that cannot be constexpr.
#ifdef __CUDACC__
#define ATTNLAB_HOST_DEVICE __host__ __device__
#else
#define ATTNLAB_HOST_DEVICE
#endif

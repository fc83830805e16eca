// The build includes this first wherever CUDA's headers are forbidden. They may be on the default
// include path, so leaving out their folder is not enough. They define or use these names.
#pragma once

#pragma GCC poison CUDA_VERSION FATBINC_MAGIC __device__ __host__

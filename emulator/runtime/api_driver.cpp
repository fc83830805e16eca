// The driver's questions about the device, and the texts of its errors.
#include <cuda.h>

#include "emulator/runtime/runtime.h"

namespace attnlab::emulator {

extern "C" {

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  if (device == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (ordinal != 0) return CUDA_ERROR_INVALID_DEVICE;
  *device = 0;
  return CUDA_SUCCESS;
}

/// The runtime gives attributes the same numbers. The arguments are checked here, since a driver's
/// error must not become the runtime's last error.
CUresult cuDeviceGetAttribute(int* pi, CUdevice_attribute attrib, CUdevice dev) {
  if (pi == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (dev != 0) return CUDA_ERROR_INVALID_DEVICE;
  return CUresult(cudaDeviceGetAttribute(pi, cudaDeviceAttr(attrib), dev));
}

/// The errors that the emulator's driver raises have the runtime's numbers too.
CUresult cuGetErrorString(CUresult error, const char** pStr) {
  if (pStr == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *pStr = cudaGetErrorString(cudaError_t(error));
  return CUDA_SUCCESS;
}

}  // extern "C"

}  // namespace attnlab::emulator

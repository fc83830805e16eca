// Functions that programs such as ggml link to, but do not call for attention. Each fails, and
// prints its name.
#include <cuda.h>

#include "emulator/runtime/runtime.h"

namespace attnlab::emulator {
namespace {

/// From cublas_api.h, which an installation of nvcc need not have.
constexpr int cublas_success = 0, cublas_not_supported = 15;

std::string lacks(const char* function) {
  return std::string(function) + " is not supported by the emulator";
}

int refuse_in_runtime(const char* function) {
  return enter_loudly([&](Runtime&) { throw ApiError(cudaErrorNotSupported, lacks(function)); });
}

/// An error of the driver or of a library is not the runtime's last error.
void announce_lack(const char* function) {
  enter([&](Runtime& runtime) {
    runtime.errors.set_description(cudaErrorNotSupported, lacks(function));
    runtime.errors.print(lacks(function));
  });
}

int refuse_in_driver(const char* function) {
  announce_lack(function);
  return CUDA_ERROR_NOT_SUPPORTED;
}

int refuse_in_cublas(const char* function) {
  announce_lack(function);
  return cublas_not_supported;
}

}  // namespace

extern "C" {

const char* cublasGetStatusString(int status) {
  if (status == cublas_success) return "CUBLAS_STATUS_SUCCESS";
  if (status == cublas_not_supported) return "cuBLAS is not supported by the emulator";
  return "an error that the emulator does not raise";
}

// No argument is read, so an assembler name can stand for any declaration.
#define ATTNLAB_UNSUPPORTED(function, refuse)      \
  int unsupported_##function() __asm__(#function); \
  int unsupported_##function() { return refuse(#function); }

ATTNLAB_UNSUPPORTED(cudaDeviceEnablePeerAccess, refuse_in_runtime)
ATTNLAB_UNSUPPORTED(cudaGraphGetNodes, refuse_in_runtime)
ATTNLAB_UNSUPPORTED(cudaGraphKernelNodeGetAttribute, refuse_in_runtime)
ATTNLAB_UNSUPPORTED(cudaGraphNodeGetType, refuse_in_runtime)
ATTNLAB_UNSUPPORTED(cudaLaunchCooperativeKernel, refuse_in_runtime)
ATTNLAB_UNSUPPORTED(cudaMemcpyPeerAsync, refuse_in_runtime)

ATTNLAB_UNSUPPORTED(cuMemAddressFree, refuse_in_driver)
ATTNLAB_UNSUPPORTED(cuMemAddressReserve, refuse_in_driver)
ATTNLAB_UNSUPPORTED(cuMemCreate, refuse_in_driver)
ATTNLAB_UNSUPPORTED(cuMemGetAllocationGranularity, refuse_in_driver)
ATTNLAB_UNSUPPORTED(cuMemMap, refuse_in_driver)
ATTNLAB_UNSUPPORTED(cuMemRelease, refuse_in_driver)
ATTNLAB_UNSUPPORTED(cuMemSetAccess, refuse_in_driver)
ATTNLAB_UNSUPPORTED(cuMemUnmap, refuse_in_driver)

ATTNLAB_UNSUPPORTED(cublasCreate_v2, refuse_in_cublas)
ATTNLAB_UNSUPPORTED(cublasDestroy_v2, refuse_in_cublas)
ATTNLAB_UNSUPPORTED(cublasGemmBatchedEx, refuse_in_cublas)
ATTNLAB_UNSUPPORTED(cublasGemmEx, refuse_in_cublas)
ATTNLAB_UNSUPPORTED(cublasGemmStridedBatchedEx, refuse_in_cublas)
ATTNLAB_UNSUPPORTED(cublasLtCreate, refuse_in_cublas)
ATTNLAB_UNSUPPORTED(cublasLtDestroy, refuse_in_cublas)
ATTNLAB_UNSUPPORTED(cublasLtMatmul, refuse_in_cublas)
ATTNLAB_UNSUPPORTED(cublasLtMatmulAlgoGetHeuristic, refuse_in_cublas)
ATTNLAB_UNSUPPORTED(cublasLtMatmulDescCreate, refuse_in_cublas)
ATTNLAB_UNSUPPORTED(cublasLtMatmulDescDestroy, refuse_in_cublas)
ATTNLAB_UNSUPPORTED(cublasLtMatmulDescSetAttribute, refuse_in_cublas)
ATTNLAB_UNSUPPORTED(cublasLtMatmulPreferenceCreate, refuse_in_cublas)
ATTNLAB_UNSUPPORTED(cublasLtMatmulPreferenceDestroy, refuse_in_cublas)
ATTNLAB_UNSUPPORTED(cublasLtMatrixLayoutCreate, refuse_in_cublas)
ATTNLAB_UNSUPPORTED(cublasLtMatrixLayoutDestroy, refuse_in_cublas)
ATTNLAB_UNSUPPORTED(cublasLtMatrixLayoutSetAttribute, refuse_in_cublas)
ATTNLAB_UNSUPPORTED(cublasSetMathMode, refuse_in_cublas)
ATTNLAB_UNSUPPORTED(cublasSetStream_v2, refuse_in_cublas)
ATTNLAB_UNSUPPORTED(cublasSetWorkspace_v2, refuse_in_cublas)
ATTNLAB_UNSUPPORTED(cublasSgemmBatched, refuse_in_cublas)
ATTNLAB_UNSUPPORTED(cublasSgemmStridedBatched, refuse_in_cublas)
ATTNLAB_UNSUPPORTED(cublasSgemm_v2, refuse_in_cublas)
ATTNLAB_UNSUPPORTED(cublasStrsmBatched, refuse_in_cublas)

#undef ATTNLAB_UNSUPPORTED

}  // extern "C"

}  // namespace attnlab::emulator

// Launches, and what the runtime says about kernels.
#include <cstring>
#include <vector>

#include "emulator/runtime/runtime.h"

namespace attnlab::emulator {
namespace {

/// A stack, since evaluating the arguments of one `<<<...>>>` may launch another kernel.
thread_local std::vector<cudaLaunchConfig_t> pushed_configurations;

Dim3 extent_of(dim3 extent) { return {extent.x, extent.y, extent.z}; }

LaunchShape shape_of(const cudaLaunchConfig_t& config) {
  LaunchShape shape{extent_of(config.gridDim), extent_of(config.blockDim), config.dynamicSmemBytes};
  for (const cudaLaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    require_emulated(
        attribute.id != cudaLaunchAttributeCooperative || attribute.val.cooperative == 0,
        "cooperative launches");
    if (attribute.id != cudaLaunchAttributeClusterDimension) continue;
    const auto& cluster = attribute.val.clusterDim;
    shape.cluster = {cluster.x, cluster.y, cluster.z};
  }
  return shape;
}

std::vector<std::byte> pack_arguments(const Program& program, void** values) {
  std::vector<std::byte> arguments(program.parameter_bytes());
  for (const Extent& parameter : program.parameters)
    std::memcpy(&arguments[parameter.offset], output(values++), parameter.size);
  return arguments;
}

void launch_kernel(Runtime& runtime, const cudaLaunchConfig_t& config, const void* stub,
                   void** values) {
  const LaunchShape shape = shape_of(config);
  Kernel& kernel = runtime.registry.stub(stub).kernel();
  kernel.check_launch(runtime.device.card(), shape);
  const std::vector<std::byte> arguments = pack_arguments(kernel.program(), values);
  runtime.submit(config.stream, [=](Runtime& later) {
    // A graph may outlive the library that holds its kernel, so look it up again.
    const Symbol symbol = later.registry.stub(stub);
    try {
      // Launches after a fault are dropped: they would only add faults of their own.
      if (!later.errors.has_fault()) later.device.replay(symbol.kernel(), shape, arguments);
    } catch (const Fault& fault) {
      later.errors.record_fault(fault);
    }
  });
}

}  // namespace

extern "C" {

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  pushed_configurations.push_back({grid, block, shared, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, void* stream) {
  if (pushed_configurations.empty()) return cudaErrorMissingConfiguration;
  const cudaLaunchConfig_t& config = pushed_configurations.back();
  *grid = config.gridDim;
  *block = config.blockDim;
  *shared = config.dynamicSmemBytes;
  *static_cast<cudaStream_t*>(stream) = config.stream;
  pushed_configurations.pop_back();
  return cudaSuccess;
}

/// A kernel's handle is the address of its stub.
cudaError_t __cudaGetKernel(cudaKernel_t* handle, const void* stub) {
  *handle = static_cast<cudaKernel_t>(const_cast<void*>(stub));
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(cudaKernel_t handle, dim3 grid, dim3 block, void** args,
                               size_t shared, cudaStream_t stream) {
  return cudaLaunchKernel(handle, grid, block, args, shared, stream);
}

cudaError_t cudaLaunchKernel(const void* func, dim3 gridDim, dim3 blockDim, void** args,
                             size_t sharedMem, cudaStream_t stream) {
  const cudaLaunchConfig_t config{gridDim, blockDim, sharedMem, stream};
  return cudaLaunchKernelExC(&config, func, args);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* func, void** args) {
  return enter_loudly(
      [&](Runtime& runtime) { launch_kernel(runtime, output(config), func, args); });
}

cudaError_t cudaFuncSetAttribute(const void* func, cudaFuncAttribute attr, int value) {
  return enter([&](Runtime& runtime) {
    const Symbol symbol = runtime.registry.stub(func);
    if (attr == cudaFuncAttributeMaxDynamicSharedMemorySize)
      symbol.kernel().opt_in_to_shared(runtime.device.card(), value);
    if (attr == cudaFuncAttributeNonPortableClusterSizeAllowed)
      symbol.kernel().max_cluster_blocks = value != 0 ? 16 : 8;
  });
}

cudaError_t cudaFuncSetCacheConfig(const void* func, cudaFuncCache) {
  return enter([&](Runtime& runtime) { runtime.registry.stub(func); });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attr, const void* func) {
  return enter([&](Runtime& runtime) {
    Kernel& kernel = runtime.registry.stub(func).kernel();
    output(attr) = {};
    attr->sharedSizeBytes = kernel.resources().shared_bytes;
    attr->localSizeBytes = kernel.resources().stack_bytes;
    attr->numRegs = int(kernel.resources().registers);
    attr->maxThreadsPerBlock = kernel.max_threads();
    attr->maxDynamicSharedSizeBytes = int(kernel.max_dynamic_shared());
    attr->ptxVersion = runtime.registry.stub(func).binary->code().architecture;
    attr->binaryVersion = runtime.device.card().architecture;
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* numBlocks, const void* func,
                                                          int blockSize, size_t dynamicSMemSize) {
  return enter([&](Runtime& runtime) {
    Kernel& kernel = runtime.registry.stub(func).kernel();
    output(numBlocks) = kernel.resident_blocks(runtime.device.card(), blockSize, dynamicSMemSize);
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* numBlocks, const void* func,
                                                                   int blockSize,
                                                                   size_t dynamicSMemSize,
                                                                   unsigned) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(numBlocks, func, blockSize, dynamicSMemSize);
}

cudaError_t cudaOccupancyMaxActiveClusters(int* numClusters, const void* func,
                                           const cudaLaunchConfig_t* launchConfig) {
  return enter([&](Runtime& runtime) {
    Kernel& kernel = runtime.registry.stub(func).kernel();
    const Card card = runtime.device.card();
    const LaunchShape shape = shape_of(output(launchConfig));
    const int blocks = card.processors * kernel.resident_blocks(card, int(shape.block.volume()),
                                                                shape.dynamic_shared_bytes);
    output(numClusters) = blocks / std::max(int(kernel.cluster_for(shape).volume()), 1);
  });
}

}  // extern "C"

}  // namespace attnlab::emulator

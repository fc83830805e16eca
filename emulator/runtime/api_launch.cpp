// Launches, with the device's limits, and what the runtime says about kernels.
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "emulator/runtime/runtime.h"

namespace attnlab::emulator {
namespace {

/// A launch may stand among the arguments of another.
thread_local std::vector<cudaLaunchConfig_t> pushed_configurations;

Dim3 extent_of(dim3 extent) { return {extent.x, extent.y, extent.z}; }

/// Registers are granted to a warp in units of 256, from one of a processor's four quarters.
int warps_with_registers(Kernel& kernel) {
  const uint64_t per_warp = align_up(std::max(kernel.resources().registers, 1U) * warp_size, 256);
  return int(DeviceModel::registers_per_processor / 4 / per_warp * 4);
}

int max_threads_of(Kernel& kernel) {
  const Function& signature = kernel.signature();
  const std::optional<Dim3> bound =
      signature.required_threads ? signature.required_threads : signature.max_threads;
  return std::min({DeviceModel::threads_per_block, warps_with_registers(kernel) * warp_size,
                   bound ? int(bound->volume()) : DeviceModel::threads_per_block});
}

uint64_t max_dynamic_shared_of(Kernel& kernel) {
  return kernel.max_dynamic_shared.value_or(DeviceModel::shared_without_opt_in -
                                            kernel.resources().shared_bytes);
}

void check_launch_limits(Kernel& kernel, Dim3 grid, Dim3 block, uint64_t dynamic_shared) {
  const auto refuse = [&](cudaError_t code, const std::string& reason) {
    throw ApiError(code, fmt::format("cannot launch {} with grid {} and block {}: {}",
                                     demangle(kernel.symbol().name), to_string(grid),
                                     to_string(block), reason));
  };
  const auto fits = [](Dim3 extent, Dim3 limit) {
    return extent.x <= limit.x && extent.y <= limit.y && extent.z <= limit.z &&
           extent.volume() != 0;
  };
  if (!fits(grid, DeviceModel::max_grid)) {
    refuse(cudaErrorInvalidConfiguration,
           "a grid is from (1,1,1) to " + to_string(DeviceModel::max_grid));
  }
  if (!fits(block, DeviceModel::max_block) || block.volume() > DeviceModel::threads_per_block) {
    refuse(cudaErrorInvalidConfiguration, "a block has 1 to 1024 threads, and at most 64 along z");
  }
  if (block.volume() > uint64_t(warps_with_registers(kernel)) * warp_size) {
    refuse(cudaErrorLaunchOutOfResources,
           fmt::format("too many threads at {} registers each", kernel.resources().registers));
  }
  if (block.volume() > uint64_t(max_threads_of(kernel)) ||
      kernel.signature().required_threads.value_or(block) != block) {
    refuse(cudaErrorInvalidValue,
           fmt::format("its launch bounds say {} threads", max_threads_of(kernel)));
  }
  if (dynamic_shared > max_dynamic_shared_of(kernel)) {
    refuse(cudaErrorInvalidValue, fmt::format("{} bytes of dynamic shared memory are over its "
                                              "limit of {}, which cudaFuncSetAttribute raises",
                                              dynamic_shared, max_dynamic_shared_of(kernel)));
  }
}

void check_launch_attributes(const cudaLaunchConfig_t& config) {
  for (unsigned index = 0; index < config.numAttrs; ++index) {
    const cudaLaunchAttribute& attribute = config.attrs[index];
    const auto& cluster = attribute.val.clusterDim;
    if ((attribute.id == cudaLaunchAttributeCooperative && attribute.val.cooperative != 0) ||
        (attribute.id == cudaLaunchAttributeClusterDimension &&
         cluster.x * cluster.y * cluster.z > 1)) {
      throw ApiError(cudaErrorNotSupported,
                     "the emulator runs one block at a time: no cooperative launches or clusters");
    }
  }
}

std::vector<std::byte> pack_arguments(const Program& program, void** values) {
  std::vector<std::byte> arguments;
  for (const Extent& parameter : program.parameters) {
    arguments.resize(parameter.end());
    std::memcpy(&arguments[parameter.offset], output(values++), parameter.size);
  }
  return arguments;
}

void run_kernel(Runtime& runtime, const cudaLaunchConfig_t& config, Kernel& kernel,
                const std::vector<std::byte>& arguments) {
  // What follows a fault would only add faults of its own.
  if (runtime.errors.has_fault()) return;

  KernelResources& largest = runtime.largest_resources;
  const KernelResources& used = kernel.resources();
  largest = {
      .registers = std::max(largest.registers, used.registers),
      .stack_bytes = std::max(largest.stack_bytes, used.stack_bytes),
      .shared_bytes = std::max(largest.shared_bytes, used.shared_bytes + config.dynamicSmemBytes)};
  Launch launch{.program = kernel.program(),
                .memory = runtime.memory,
                .counters = runtime.counters,
                .settings = runtime.configuration.settings,
                .grid = extent_of(config.gridDim),
                .block = extent_of(config.blockDim),
                .dynamic_shared_bytes = config.dynamicSmemBytes,
                .arguments = arguments,
                .registers = used.registers};
  try {
    run_grid(launch);
  } catch (const Fault& fault) {
    runtime.errors.record_fault(fault);
  }
}

void launch_kernel(Runtime& runtime, const cudaLaunchConfig_t& config, const void* stub,
                   void** values) {
  check_launch_attributes(config);
  Kernel& kernel = runtime.registry.kernel(stub);
  check_launch_limits(kernel, extent_of(config.gridDim), extent_of(config.blockDim),
                      config.dynamicSmemBytes);
  runtime.submit(config.stream,
                 [=, arguments = pack_arguments(kernel.program(), values)](Runtime& later) {
                   run_kernel(later, config, later.registry.kernel(stub), arguments);
                 });
}

int resident_blocks(const DeviceModel& device, Kernel& kernel, int threads,
                    uint64_t dynamic_shared) {
  require(threads > 0, "the block size must be positive");
  if (threads > max_threads_of(kernel) || dynamic_shared > max_dynamic_shared_of(kernel)) return 0;
  const int warps = (threads + warp_size - 1) / warp_size;
  const uint64_t shared = align_up(
      kernel.resources().shared_bytes + dynamic_shared + DeviceModel::reserved_shared, 128);
  return std::min(
      {DeviceModel::blocks_per_processor, DeviceModel::threads_per_processor / warp_size / warps,
       warps_with_registers(kernel) / warps, int(device.shared_per_processor / shared)});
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
  return enter([&](Runtime& runtime) { launch_kernel(runtime, output(config), func, args); },
               Errors::loud);
}

cudaError_t cudaFuncSetAttribute(const void* func, cudaFuncAttribute attr, int value) {
  return enter([&](Runtime& runtime) {
    Kernel& kernel = runtime.registry.kernel(func);
    if (attr != cudaFuncAttributeMaxDynamicSharedMemorySize) return;
    const int limit =
        runtime.configuration.device.shared_with_opt_in() - int(kernel.resources().shared_bytes);
    if (value < 0 || value > limit) {
      throw ApiError(cudaErrorInvalidValue,
                     fmt::format("{} can have up to {} bytes of dynamic shared memory, not {}",
                                 demangle(kernel.symbol().name), limit, value));
    }
    kernel.max_dynamic_shared = value;
  });
}

cudaError_t cudaFuncSetCacheConfig(const void* func, cudaFuncCache) {
  return enter([&](Runtime& runtime) { runtime.registry.kernel(func); });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attr, const void* func) {
  return enter([&](Runtime& runtime) {
    Kernel& kernel = runtime.registry.kernel(func);
    output(attr) = {};
    attr->sharedSizeBytes = kernel.resources().shared_bytes;
    attr->localSizeBytes = kernel.resources().stack_bytes;
    attr->numRegs = int(kernel.resources().registers);
    attr->maxThreadsPerBlock = max_threads_of(kernel);
    attr->maxDynamicSharedSizeBytes = int(max_dynamic_shared_of(kernel));
    attr->ptxVersion = kernel.symbol().binary->code().architecture;
    attr->binaryVersion = runtime.configuration.device.architecture;
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* numBlocks, const void* func,
                                                          int blockSize, size_t dynamicSMemSize) {
  return enter([&](Runtime& runtime) {
    output(numBlocks) = resident_blocks(runtime.configuration.device, runtime.registry.kernel(func),
                                        blockSize, dynamicSMemSize);
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* numBlocks, const void* func,
                                                                   int blockSize,
                                                                   size_t dynamicSMemSize,
                                                                   unsigned) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(numBlocks, func, blockSize, dynamicSMemSize);
}

}  // extern "C"

}  // namespace attnlab::emulator

// What the GPU's module (gpu.cpp) and the emulator's (emulator.cpp) have in common.
#pragma once

#include "kernels/cuda/runtime.h"
#include "kernels/device_abi.h"

namespace attnlab::cuda {

/// The device's one stream. It exists once the device is open.
cudaStream_t device_stream();

/// Fills in the functions that only this module's device has. Each module links its own.
void add_own_functions(attnlab_device& device);

}  // namespace attnlab::cuda

// What nvcc embeds in an object file: PTX and machine code for each architecture.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "emulator/device/loaded_module.h"

namespace attnlab::emulator {

struct DeviceCode {
  std::string ptx;
  /// Empty where the object has no machine code for the PTX's architecture.
  std::string cubin;
  int architecture = 0;
};

/// The newest PTX that a device of `architecture` (80 for sm_80) can run. `wrapper` is what
/// `__cudaRegisterFatBinary` receives. Throws CodeError.
DeviceCode select_device_code(const void* wrapper, int architecture);

/// The lowest architecture that the binary has PTX for; 0 if it has no PTX. Throws CodeError.
int oldest_architecture(const void* wrapper);

/// What `ptxas -v` would print for a kernel.
std::optional<KernelResources> read_resources(std::string_view cubin, std::string_view kernel);

}  // namespace attnlab::emulator

#include "emulator/runtime/registry.h"

#include "emulator/runtime/errors.h"

namespace attnlab::emulator {

DeviceCode Binary::code() {
  try {
    if (!code_) code_ = select_device_code(wrapper_, device_.architecture);
    return *code_;
  } catch (const CodeError& error) {
    throw ApiError(cudaErrorNoKernelImageForDevice, error.what());
  }
}

LoadedModule& Binary::module() {
  if (!module_) module_.emplace(code().ptx, memory_);
  return *module_;
}

Allocation& Binary::variable(std::string_view name) {
  Allocation* allocation = module().variable(name);
  if (allocation == nullptr)
    throw ApiError(cudaErrorInvalidSymbol, "the PTX has no variable " + demangle(name));
  return *allocation;
}

const KernelResources& Kernel::resources() {
  if (!resources_) resources_ = read_resources(symbol_.binary->code().cubin, symbol_.name);
  if (!resources_) {
    KernelResources estimate;
    for (const Extent& variable : program().shared_variables)
      estimate.shared_bytes += variable.size;
    resources_ = estimate;
  }
  return *resources_;
}

Kernel& Registry::kernel(const void* stub) {
  const auto found = kernels.find(stub);
  if (found == kernels.end())
    throw ApiError(cudaErrorInvalidDeviceFunction, "the function is not a kernel");
  return found->second;
}

Allocation& Registry::variable(const void* shadow) {
  const auto found = variables.find(shadow);
  if (found == variables.end())
    throw ApiError(cudaErrorInvalidSymbol, "the symbol is not a device variable");
  return found->second.binary->variable(found->second.name);
}

void Registry::remove(const Binary* binary) {
  std::erase_if(kernels, [&](const auto& entry) { return entry.second.symbol().binary == binary; });
  std::erase_if(variables, [&](const auto& entry) { return entry.second.binary == binary; });
  binaries.remove_if([&](const Binary& entry) { return &entry == binary; });
}

}  // namespace attnlab::emulator

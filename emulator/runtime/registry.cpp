#include "emulator/runtime/registry.h"

#include "emulator/runtime/runtime.h"

namespace attnlab::emulator {
namespace {

Binary* binary_of(void** handle) { return reinterpret_cast<Binary*>(handle); }

}  // namespace

const DeviceCode& Binary::code() {
  try {
    if (!code_) code_ = select_device_code(wrapper_, device_.card().architecture);
    return *code_;
  } catch (const CodeError& error) {
    throw ApiError(cudaErrorNoKernelImageForDevice, error.what());
  }
}

LoadedModule& Binary::module() {
  if (!module_) module_ = device_.load(code().ptx);
  return *module_;
}

Allocation& Binary::variable(std::string_view name) {
  Allocation* allocation = module().variable(name);
  if (allocation == nullptr)
    throw ApiError(cudaErrorInvalidSymbol, "the PTX has no variable " + demangle(name));
  return *allocation;
}

Kernel& Binary::kernel(std::string_view name) {
  Kernel& found = module().kernel(name);
  if (!found.from_ptxas) found.from_ptxas = read_resources(code().cubin, name);
  return found;
}

Symbol Registry::stub(const void* address) const {
  const auto found = stubs.find(address);
  if (found == stubs.end())
    throw ApiError(cudaErrorInvalidDeviceFunction, "the function is not a kernel");
  return found->second;
}

Allocation& Registry::variable(const void* shadow) const {
  const auto found = shadows.find(shadow);
  if (found == shadows.end())
    throw ApiError(cudaErrorInvalidSymbol, "the symbol is not a device variable");
  return found->second.binary->variable(found->second.name);
}

void Registry::remove(const Binary* binary) {
  for (auto* symbols : {&stubs, &shadows})
    std::erase_if(*symbols, [&](const auto& entry) { return entry.second.binary == binary; });
  binaries.remove_if([&](const Binary& entry) { return &entry == binary; });
}

// What nvcc's generated code calls as an object file is loaded and unloaded.
extern "C" {

void** __cudaRegisterFatBinary(void* wrapper) {
  Binary* binary = nullptr;
  enter([&](Runtime& runtime) {
    binary = &runtime.registry.binaries.emplace_back(wrapper, runtime.device);
    runtime.device.expect_code_for(oldest_architecture(wrapper));
  });
  return reinterpret_cast<void**>(binary);
}

void __cudaRegisterFatBinaryEnd(void**) {}

char __cudaInitModule(void**) { return 1; }

void __cudaUnregisterFatBinary(void** handle) {
  enter([&](Runtime& runtime) { runtime.registry.remove(binary_of(handle)); });
}

void __cudaRegisterFunction(void** handle, const char* stub, char*, const char* name, int, uint3*,
                            uint3*, dim3*, dim3*, int*) {
  enter([&](Runtime& runtime) {
    runtime.registry.stubs.emplace(stub, Symbol{binary_of(handle), name});
  });
}

void __cudaRegisterVar(void** handle, char* shadow, char*, const char* name, int, size_t, int,
                       int) {
  enter([&](Runtime& runtime) { runtime.registry.shadows[shadow] = {binary_of(handle), name}; });
}

/// Host code reaches a managed variable through `pointer`, so its module is loaded at once.
void __cudaRegisterManagedVar(void** handle, void** pointer, char*, const char* name, int, size_t,
                              int, int) {
  enter_loudly([&](Runtime& runtime) {
    *pointer = reinterpret_cast<void*>(binary_of(handle)->variable(name).address());
    runtime.registry.shadows[*pointer] = {binary_of(handle), name};
  });
}

}  // extern "C"

}  // namespace attnlab::emulator

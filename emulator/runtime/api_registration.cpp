// What nvcc's generated code calls as an object file is loaded and unloaded.
#include "emulator/runtime/runtime.h"

namespace attnlab::emulator {
namespace {

Binary* binary_of(void** handle) { return reinterpret_cast<Binary*>(handle); }

}  // namespace

extern "C" {

void** __cudaRegisterFatBinary(void* wrapper) {
  Binary* binary = nullptr;
  enter([&](Runtime& runtime) {
    binary = &runtime.registry.binaries.emplace_back(wrapper, runtime.configuration.device,
                                                     runtime.memory);
    runtime.configuration.make_room_for(oldest_architecture(wrapper));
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
    runtime.registry.kernels.emplace(stub, Symbol{binary_of(handle), name});
  });
}

void __cudaRegisterVar(void** handle, char* shadow, char*, const char* name, int, size_t, int,
                       int) {
  enter([&](Runtime& runtime) { runtime.registry.variables[shadow] = {binary_of(handle), name}; });
}

/// Host code reaches a managed variable through `pointer`, so its module is loaded at once.
void __cudaRegisterManagedVar(void** handle, void** pointer, char*, const char* name, int, size_t,
                              int, int) {
  enter(
      [&](Runtime& runtime) {
        *pointer = reinterpret_cast<void*>(binary_of(handle)->variable(name).address());
        runtime.registry.variables[*pointer] = {binary_of(handle), name};
      },
      Errors::loud);
}

}  // extern "C"

}  // namespace attnlab::emulator

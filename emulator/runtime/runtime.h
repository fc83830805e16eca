// The process's one emulated device. All work is done within the call that asks for it.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <mutex>
#include <set>

#include "emulator/machine/launch.h"
#include "emulator/runtime/configuration.h"
#include "emulator/runtime/errors.h"
#include "emulator/runtime/registry.h"

namespace attnlab::emulator {

struct Runtime {
  Configuration configuration;
  GlobalMemory memory{configuration.device.memory_bytes};
  Registry registry;
  ErrorState errors;

  Counters counters;
  KernelResources largest_resources;

  std::set<const void*> streams, events;
  uintptr_t last_handle = 0x1000;

  std::recursive_mutex mutex;

  void check_stream(cudaStream_t stream) const;
};

/// A loud error is printed, and fails the process if the program never collects it.
enum class Errors { quiet, loud };

/// Runs the body of an entry point under the lock, and turns what it throws into CUDA's error.
cudaError_t enter(const std::function<void(Runtime&)>& body, Errors errors = Errors::quiet);

template <class T>
T& output(T* pointer) {
  require(pointer != nullptr, "a pointer argument is null");
  return *pointer;
}

}  // namespace attnlab::emulator

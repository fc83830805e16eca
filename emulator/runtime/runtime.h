// The process's one emulated device. All work is done within the call that asks for it.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "emulator/machine/launch.h"
#include "emulator/runtime/configuration.h"
#include "emulator/runtime/errors.h"
#include "emulator/runtime/registry.h"

namespace attnlab::emulator {

struct Runtime;

/// A launch, a copy or a fill, with its arguments.
using StreamWork = std::function<void(Runtime&)>;

struct Capture {
  cudaStream_t stream;
  std::vector<StreamWork> work;
  bool broken = false;
};

struct Runtime {
  Configuration configuration;
  GlobalMemory memory{DeviceModel::memory_bytes};
  Registry registry;
  ErrorState errors;

  Counters counters;
  KernelResources largest_resources;

  std::set<const void*> streams, events;
  std::optional<Capture> capture;
  /// Instantiated or not.
  std::map<const void*, std::vector<StreamWork>> graphs;
  uintptr_t last_handle = 0x1000;

  std::recursive_mutex mutex;

  void check_stream(cudaStream_t stream) const;
  /// Does the work, or adds it to the capture.
  void submit(cudaStream_t stream, StreamWork work);
  /// For what a graph cannot hold, such as "allocate". During a capture it throws, and breaks it.
  void forbid_in_capture(const char* action);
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

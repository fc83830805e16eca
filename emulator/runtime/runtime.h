// What CUDA's interface adds to the process's one Device: handles, graphs and sticky errors.
#pragma once

#include <cuda_runtime_api.h>

#include <ctime>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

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

/// What ATTNLAB_EMULATOR_HOST_SHARE reports, from which the cost of a program's own code follows.
struct HostShare {
  uint64_t waits = 0;  ///< allocations, frees and synchronisations
  std::clock_t emulating = 0;
};

struct Runtime {
  Device device;
  std::optional<int> first_processors = device.configuration().processors;
  Registry registry;
  ErrorState errors;
  HostShare host_share;

  std::set<const void*> streams, events;
  std::optional<Capture> capture;
  /// By handle, for both cudaGraph_t and cudaGraphExec_t.
  std::map<const void*, std::vector<StreamWork>> graphs;
  uintptr_t last_handle = 0x1000;

  std::recursive_mutex mutex;

  void check_stream(cudaStream_t stream) const;
  /// Does the work, or adds it to the capture.
  void submit(cudaStream_t stream, StreamWork work);
  /// Waits for the device, and so reports a fault of an earlier launch.
  void wait();
  /// Call before an action that a graph cannot hold. Invalidates any capture, and then throws.
  void forbid_in_capture(const char* action);
};

using EntryBody = std::function<void(Runtime&)>;

/// Runs the body of an entry point under the lock, and turns what it throws into CUDA's error.
cudaError_t enter(const EntryBody& body, bool loud = false);
/// For launches, copies and frees, whose errors programs seldom check: see `record_loudly`.
inline cudaError_t enter_loudly(const EntryBody& body) { return enter(body, true); }

template <class T>
T& output(T* pointer) {
  require(pointer != nullptr, "a pointer argument is null");
  return *pointer;
}

}  // namespace attnlab::emulator

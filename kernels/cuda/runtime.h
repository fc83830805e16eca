// Wraps the CUDA runtime in exceptions and RAII, and turns exceptions into the plugin's statuses.
#pragma once

#include <attnlab/plugin.h>
#include <cuda_runtime_api.h>

#include <cstdio>
#include <memory>
#include <stdexcept>
#include <string>

namespace attnlab::cuda {

/// A valid problem that this kernel or this machine cannot run.
struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  const std::string reason = cudaGetErrorString(status);
  cudaGetLastError();
  throw std::runtime_error(std::string(action) + ": " + reason);
}

/// Runs `body`, and turns what it throws into a status and a message.
template <class Body>
attnlab_status guarded(attnlab_message* message, Body body) noexcept {
  try {
    body();
    return ATTNLAB_OK;
  } catch (const std::bad_alloc&) {
    std::snprintf(message->text, sizeof message->text, "out of memory");
    return ATTNLAB_UNSUPPORTED;
  } catch (const std::exception& error) {
    std::snprintf(message->text, sizeof message->text, "%s", error.what());
    return dynamic_cast<const Unsupported*>(&error) ? ATTNLAB_UNSUPPORTED : ATTNLAB_FAILED;
  }
}

inline int device_attribute(cudaDeviceAttr attribute) {
  int device = 0, value = 0;
  check(cudaGetDevice(&device), "finding the device");
  check(cudaDeviceGetAttribute(&value, attribute, device), "reading a device attribute");
  return value;
}

template <class Arguments>
void grant_shared_memory(void (*function)(Arguments), size_t bytes) {
  check(cudaFuncSetAttribute(reinterpret_cast<const void*>(function),
                             cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(bytes)),
        "asking for shared memory");
}

/// Queues a kernel whose one parameter is `arguments`.
struct Launch {
  const char* name;
  dim3 grid;
  unsigned threads;
  size_t shared_bytes = 0;
  void* stream = nullptr;

  template <class Arguments>
  void operator()(void (*function)(Arguments), const Arguments& arguments) const {
    if (grid.x == 0) return;
    void* parameters[] = {const_cast<Arguments*>(&arguments)};
    check(cudaLaunchKernel(reinterpret_cast<const void*>(function), grid, threads, parameters,
                           shared_bytes, static_cast<cudaStream_t>(stream)),
          name);
  }
};

/// `blocks` as a grid's x extent. Throws Unsupported if it is too large.
inline unsigned block_count(int64_t blocks) {
  if (blocks > INT32_MAX) throw Unsupported("this step needs more than 2^31 - 1 thread blocks");
  return static_cast<unsigned>(blocks);
}

template <class T>
class DeviceArray {
 public:
  DeviceArray() = default;

  explicit DeviceArray(size_t size) : size_(size) {
    void* memory = nullptr;
    if (size > 0) check(cudaMalloc(&memory, size * sizeof(T)), "allocating device memory");
    memory_.reset(memory);
  }

  /// Waits for the zeros, since other streams would not.
  static DeviceArray zeros(size_t size) {
    DeviceArray array(size);
    check(cudaMemsetAsync(array.data(), 0, size * sizeof(T), nullptr), "clearing device memory");
    check(cudaStreamSynchronize(nullptr), "clearing device memory");
    return array;
  }

  T* data() const { return static_cast<T*>(memory_.get()); }
  int64_t size() const { return static_cast<int64_t>(size_); }

 private:
  struct Free {
    void operator()(void* memory) const { cudaFree(memory); }
  };
  std::unique_ptr<void, Free> memory_;
  size_t size_ = 0;
};

}  // namespace attnlab::cuda

// Streams and events. Every call finishes its work before it returns, so these are only handles.
#include "emulator/runtime/runtime.h"

namespace attnlab::emulator {
namespace {

template <class Handle>
cudaError_t create_handle(Handle* handle, std::set<const void*> Runtime::*live) {
  return enter([&](Runtime& runtime) {
    output(handle) = reinterpret_cast<Handle>(++runtime.last_handle);
    (runtime.*live).insert(*handle);
  });
}

cudaError_t destroy_handle(const void* handle, std::set<const void*> Runtime::*live) {
  return enter([&](Runtime& runtime) {
    if ((runtime.*live).erase(handle) == 0)
      throw ApiError(cudaErrorInvalidResourceHandle, "the stream or event does not exist");
  });
}

void check_event(const Runtime& runtime, cudaEvent_t event) {
  if (!runtime.events.contains(event))
    throw ApiError(cudaErrorInvalidResourceHandle, "the event does not exist");
}

}  // namespace

extern "C" {

cudaError_t cudaStreamCreate(cudaStream_t* pStream) {
  return create_handle(pStream, &Runtime::streams);
}
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned) {
  return cudaStreamCreate(pStream);
}
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* pStream, unsigned, int) {
  return cudaStreamCreate(pStream);
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return destroy_handle(stream, &Runtime::streams);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return enter([&](Runtime& runtime) {
    runtime.check_stream(stream);
    runtime.forbid_in_capture("wait");
    runtime.wait();
  });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) { return cudaStreamSynchronize(stream); }
cudaError_t cudaDeviceSynchronize() { return cudaStreamSynchronize(nullptr); }
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  return cudaEventRecord(event, stream);
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t fn, void* userData) {
  const cudaError_t status = cudaStreamSynchronize(stream);
  if (status == cudaSuccess) fn(userData);
  return status;
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return create_handle(event, &Runtime::events); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  return cudaEventCreate(event);
}
cudaError_t cudaEventDestroy(cudaEvent_t event) { return destroy_handle(event, &Runtime::events); }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return enter([&](Runtime& runtime) {
    runtime.check_stream(stream);
    check_event(runtime, event);
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return enter([&](Runtime& runtime) {
    check_event(runtime, event);
    runtime.forbid_in_capture("wait");
    runtime.wait();
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) { return cudaEventSynchronize(event); }

/// Zero, which nobody will take for a measurement.
cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
  return enter([&](Runtime& runtime) {
    check_event(runtime, start);
    check_event(runtime, end);
    output(ms) = 0;
  });
}

}  // extern "C"

}  // namespace attnlab::emulator

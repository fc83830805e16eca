// Graphs, made by capturing one stream: a list of work that is done again at each launch.
#include <utility>

#include "emulator/runtime/runtime.h"

namespace attnlab::emulator {
namespace {

template <class Handle>
Handle add_graph(Runtime& runtime, const std::vector<StreamWork>& work) {
  const auto handle = reinterpret_cast<Handle>(++runtime.last_handle);
  runtime.graphs[handle] = work;
  return handle;
}

auto find_graph(Runtime& runtime, const void* handle) {
  const auto found = runtime.graphs.find(handle);
  require(found != runtime.graphs.end(), "the graph does not exist");
  return found;
}

cudaError_t destroy_graph(const void* handle) {
  return enter([&](Runtime& runtime) { runtime.graphs.erase(find_graph(runtime, handle)); });
}

bool is_captured(const Runtime& runtime, cudaStream_t stream) {
  return runtime.capture && runtime.capture->stream == stream;
}

}  // namespace

extern "C" {

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  return enter([&](Runtime& runtime) {
    runtime.check_stream(stream);
    if (stream == nullptr || stream == cudaStreamLegacy)
      throw ApiError(cudaErrorStreamCaptureUnsupported, "the default stream cannot be captured");
    runtime.forbid_in_capture("begin another capture");
    runtime.capture = Capture{.stream = stream};
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* pCaptureStatus) {
  return enter([&](Runtime& runtime) {
    runtime.check_stream(stream);
    output(pCaptureStatus) = cudaStreamCaptureStatusNone;
    if (!is_captured(runtime, stream)) return;
    *pCaptureStatus = runtime.capture->broken ? cudaStreamCaptureStatusInvalidated
                                              : cudaStreamCaptureStatusActive;
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* pGraph) {
  return enter([&](Runtime& runtime) {
    output(pGraph) = nullptr;
    if (!is_captured(runtime, stream))
      throw ApiError(cudaErrorIllegalState, "the stream is not being captured");
    const Capture capture = *std::exchange(runtime.capture, std::nullopt);
    if (capture.broken)
      throw ApiError(cudaErrorStreamCaptureInvalidated, "an earlier error has broken the capture");
    *pGraph = add_graph<cudaGraph_t>(runtime, capture.work);
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* pGraphExec, cudaGraph_t graph,
                                 unsigned long long) {
  return enter([&](Runtime& runtime) {
    output(pGraphExec) = add_graph<cudaGraphExec_t>(runtime, find_graph(runtime, graph)->second);
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
  return enter_loudly([&](Runtime& runtime) {
    runtime.forbid_in_capture("launch a graph");
    for (const StreamWork& work : find_graph(runtime, graphExec)->second)
      runtime.submit(stream, work);
  });
}

/// CUDA may refuse any update, so callers are ready to instantiate the graph again.
cudaError_t cudaGraphExecUpdate(cudaGraphExec_t hGraphExec, cudaGraph_t hGraph,
                                cudaGraphExecUpdateResultInfo* resultInfo) {
  return enter([&](Runtime& runtime) {
    find_graph(runtime, hGraphExec);
    find_graph(runtime, hGraph);
    output(resultInfo) = {.result = cudaGraphExecUpdateErrorNotSupported};
    throw ApiError(cudaErrorGraphExecUpdateFailure,
                   "cudaGraphExecUpdate is not supported by the emulator");
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy_graph(graph); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) { return destroy_graph(graphExec); }

}  // extern "C"

}  // namespace attnlab::emulator

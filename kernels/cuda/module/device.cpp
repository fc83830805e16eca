// The module's entry point, and its device: a GPU or the emulator, whichever it is linked to.
#include "kernels/cuda/module/device.h"

#include "kernels/cuda/kernels.h"

namespace attnlab::cuda {
namespace {

cudaDeviceProp usable_device() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  cudaGetLastError();
  if (status == cudaErrorInsufficientDriver) {
    throw Unsupported("no GPU: there is no NVIDIA driver, or it is too old for " ATTNLAB_TOOLCHAIN);
  }
  if (status != cudaSuccess)
    throw Unsupported(std::string("no GPU: ") + cudaGetErrorString(status));
  cudaDeviceProp properties;
  check(cudaGetDeviceProperties(&properties, 0), "reading the device's properties");
  if (properties.major < 8) {
    throw Unsupported(std::string("no GPU of sm_80 or later: ") + properties.name + " is sm_" +
                      std::to_string(properties.major * 10 + properties.minor));
  }
  return properties;
}

attnlab_status open_device(attnlab_device_info* info, attnlab_message* message) {
  return guarded(message, [&] {
    std::snprintf(info->hardware, sizeof info->hardware, "%s", usable_device().name);
    std::snprintf(info->toolchain, sizeof info->toolchain, "%s", ATTNLAB_TOOLCHAIN);
    info->stream = device_stream();
  });
}

attnlab_status free_bytes(uint64_t* bytes, attnlab_message* message) {
  return guarded(message, [&] {
    size_t free = 0, total = 0;
    check(cudaMemGetInfo(&free, &total), "asking for the free memory");
    *bytes = free;
  });
}

attnlab_status allocate(size_t bytes, void** memory, attnlab_message* message) {
  return guarded(message, [&] { check(cudaMalloc(memory, bytes), "allocating device memory"); });
}

void wait_for_stream() { check(cudaStreamSynchronize(device_stream()), "running on the device"); }

attnlab_status copy(void* to, const void* from, size_t bytes, attnlab_message* message) {
  return guarded(message, [&] {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, device_stream()), "copying");
    wait_for_stream();
  });
}

attnlab_status fill(void* to, uint8_t value, size_t bytes, attnlab_message* message) {
  return guarded(message, [&] {
    check(cudaMemsetAsync(to, value, bytes, device_stream()), "filling");
    wait_for_stream();
  });
}

attnlab_status begin_capture(attnlab_message* message) {
  return guarded(message, [] {
    check(cudaStreamBeginCapture(device_stream(), cudaStreamCaptureModeGlobal), "starting a graph");
  });
}

attnlab_status end_capture(void** graph, attnlab_message* message) {
  return guarded(message, [&] {
    cudaGraph_t captured = nullptr;
    check(cudaStreamEndCapture(device_stream(), &captured), "capturing a graph");
    cudaGraphExec_t runnable = nullptr;
    const cudaError_t status = cudaGraphInstantiate(&runnable, captured, 0);
    cudaGraphDestroy(captured);
    check(status, "instantiating a graph");
    *graph = runnable;
  });
}

attnlab_status launch_graph(void* graph, attnlab_message* message) {
  return guarded(message, [&] {
    check(cudaGraphLaunch(static_cast<cudaGraphExec_t>(graph), device_stream()),
          "launching a graph");
  });
}

attnlab_device make_device() {
  attnlab_device device = {
      .size = sizeof device,
      .open = open_device,
      .free_bytes = free_bytes,
      .allocate = allocate,
      .release = [](void* memory) { cudaFree(memory); },
      .copy = copy,
      .fill = fill,
      .synchronize = [](attnlab_message* message) { return guarded(message, wait_for_stream); },
      .begin_capture = begin_capture,
      .end_capture = end_capture,
      .launch_graph = launch_graph,
      .release_graph =
          [](void* graph) { cudaGraphExecDestroy(static_cast<cudaGraphExec_t>(graph)); }};
  add_own_functions(device);
  return device;
}

}  // namespace

cudaStream_t device_stream() {
  // Never destroyed: at exit, the CUDA runtime may shut down before static destructors run.
  static const cudaStream_t stream = [] {
    cudaStream_t created = nullptr;
    check(cudaStreamCreate(&created), "creating a stream");
    return created;
  }();
  return stream;
}

}  // namespace attnlab::cuda

const attnlab_plugin* attnlab_plugin_entry() {
  using namespace attnlab::cuda;
  static const attnlab_kernel* const kernels[] = {&tiled_kernel, &hopper_kernel, &simple_kernel,
                                                  nullptr};
  static const attnlab_device device = make_device();
  static const attnlab_plugin plugin = {.size = sizeof plugin,
                                        .abi_version = ATTNLAB_ABI_VERSION,
                                        .memory = ATTNLAB_CUDA_MEMORY,
                                        .kernels = kernels,
                                        .device = &device};
  return &plugin;
}

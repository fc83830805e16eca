#include "kernels/registry.h"

#include "core/support/checkout.h"
#include "core/support/child_process.h"
#include "core/support/error.h"
#include "kernels/cpu/cpu_kernel.h"
#include "kernels/module.h"

namespace attnlab {
namespace {

using Kernels = std::vector<std::unique_ptr<Kernel>>;

/// A new CPU kernel is registered here.
Kernels make_cpu_kernels() {
  Kernels kernels;
  kernels.push_back(make_cpu_kernel());
  return kernels;
}

Kernels kernels_in(const Module& module, Device& device, Origin origin) {
  Kernels kernels;
  for (const attnlab_kernel& kernel : module.kernels) {
    kernels.push_back(make_module_kernel(kernel, device, origin));
  }
  return kernels;
}

std::optional<Path> installation;

/// Empty if the module is not built, and cannot be built now.
std::optional<Path> find_cuda_module(DeviceKind kind) {
  build_in_checkout("cuda-modules");
  const Path prefix = installation ? *installation : this_program().parent_path().parent_path();
  const Path path =
      prefix / "lib/attnlab" / (kind == DeviceKind::gpu ? "cuda-gpu.so" : "cuda-emulator.so");
  return std::filesystem::exists(path) ? std::optional(path) : std::nullopt;
}

Module cuda_module(DeviceKind kind) try {
  if (const std::optional<Path> path = find_cuda_module(kind)) return load_module(*path);
  throw Unsupported(
      "this build has no CUDA kernels, GPU or emulator: 'cmake --build build' and pip build them "
      "if nvcc is on the PATH");
} catch (const BadInput& error) {
  throw Unsupported("{}", error.what());
}

bool names_the_emulator(const Path& library) {
  return std::filesystem::is_regular_file(library) &&
         read_file(library, INT64_MAX).find("libattnlab_emulator.so") != std::string::npos;
}

template <DeviceKind kind>
ModuleDevice& cuda_device() {
  static ModuleDevice device(kind, *cuda_module(kind).plugin.device);
  return device;
}

ModuleDevice& cuda_device(DeviceKind kind) {
  return kind == DeviceKind::gpu ? cuda_device<DeviceKind::gpu>()
                                 : cuda_device<DeviceKind::emulator>();
}

}  // namespace

void set_installation(const Path& folder) { installation = folder; }

Device& open_device(DeviceKind kind) {
  return kind == DeviceKind::cpu ? cpu_device() : cuda_device(kind);
}

Kernels make_kernels(DeviceKind kind) {
  if (kind == DeviceKind::cpu) return make_cpu_kernels();
  return kernels_in(cuda_module(kind), open_device(kind), Origin::attnlab);
}

std::vector<KernelInfo> describe_cuda_kernels() {
  std::vector<KernelInfo> infos;
  if (!find_cuda_module(DeviceKind::emulator)) return infos;
  const Module module = cuda_module(DeviceKind::emulator);
  for (const attnlab_kernel& kernel : module.kernels)
    infos.push_back(describe_kernel(kernel, Origin::attnlab));
  return infos;
}

Kernels make_plugin_kernels(const Path& path) {
  // Loading the plugin loads the emulator, which must be up to date by then.
  if (is_run_from_checkout() && names_the_emulator(path)) build_in_checkout("cuda-modules");
  const Module module = load_module(path);
  const DeviceKind cuda = module.emulated ? DeviceKind::emulator : DeviceKind::gpu;
  const bool on_cpu = module.plugin.memory == ATTNLAB_HOST_MEMORY;
  return kernels_in(module, open_device(on_cpu ? DeviceKind::cpu : cuda), Origin::user);
}

double measure_peak_flops(DeviceKind kind, DType dtype, const KernelOptions& options) {
  if (kind == DeviceKind::cpu) return measure_cpu_flops(dtype, options);
  return cuda_device(kind).measure_flops(dtype);
}

double measure_peak_bandwidth(DeviceKind kind, int threads) {
  if (kind == DeviceKind::cpu) return measure_cpu_bandwidth(threads);
  return cuda_device(kind).measure_bandwidth();
}

}  // namespace attnlab

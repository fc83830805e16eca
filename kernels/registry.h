// The kernels and devices that this build has.
#pragma once

#include "core/formats/file.h"
#include "core/run/kernel.h"

namespace attnlab {

/// The folder whose lib/attnlab holds the CUDA modules; by default the one above this program's.
void set_installation(const Path& folder);

/// Opened on first use. Throws Unsupported, with the reason, if this machine or build lacks it.
Device& open_device(DeviceKind kind);

/// The project's tuned kernels for a device. Throws like open_device.
std::vector<std::unique_ptr<Kernel>> make_kernels(DeviceKind kind);

/// The CUDA kernels, without opening a device; none if their modules are not built.
std::vector<KernelInfo> describe_cuda_kernels();

/// The kernels of a user's plugin, on the device that it was linked for.
std::vector<std::unique_ptr<Kernel>> make_plugin_kernels(const Path& path);

// The machine's own ceilings, measured now.
double measure_peak_flops(DeviceKind kind, DType dtype, const KernelOptions& options);
double measure_peak_bandwidth(DeviceKind kind, int threads);

/// The oracle behind the kernel interface: it reads and writes a real cache, and rounds its results
/// to the dtype. Unlike other kernels, it allocates as it runs.
std::unique_ptr<Kernel> make_reference_kernel();

}  // namespace attnlab

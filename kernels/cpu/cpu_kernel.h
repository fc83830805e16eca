// The tuned CPU kernel, and the ceilings of this machine against which its speed is judged.
#pragma once

#include <memory>
#include "core/run/kernel.h"
#include "core/run/problem.h"

namespace attnlab {

/// The tuned kernel `cpu`. docs/cpu-kernel.md describes it.
std::unique_ptr<Kernel> make_cpu_kernel();

/// Peak FLOP/s of options.threads threads on the SIMD target that options.tuning picks: with bf16
/// dot products if the dtype and the target have them, else with float32 multiply-adds.
double measure_cpu_flops(DType dtype, const KernelOptions& options);

/// Peak bytes/s that `threads` threads read from main memory.
double measure_cpu_bandwidth(int threads);

}  // namespace attnlab

#pragma once

#include "core/run/kernel.h"

namespace attnlab {

/// The oracle behind the kernel interface: it reads and writes a real cache, and rounds its results
/// to the dtype. Unlike other kernels, it allocates as it runs.
std::unique_ptr<Kernel> make_reference_kernel();

}  // namespace attnlab

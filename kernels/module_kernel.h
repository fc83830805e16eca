#pragma once

#include "core/run/kernel.h"

namespace attnlab {

KernelInfo describe_kernel(const attnlab_kernel& kernel, Origin origin);

/// A kernel of the plugin interface as a Kernel.
std::unique_ptr<Kernel> make_module_kernel(const attnlab_kernel& kernel, Device& device,
                                           Origin origin);

}  // namespace attnlab

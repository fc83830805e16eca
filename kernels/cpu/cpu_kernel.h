#pragma once

#include <memory>

#include "core/run/kernel.h"

namespace attnlab {

/// The tuned kernel `cpu`. docs/cpu-kernel.md describes it.
std::unique_ptr<Kernel> make_cpu_kernel();

}  // namespace attnlab

#pragma once

#include "core/run/kernel.h"
#include "python/src/arrays.h"

namespace attnlab::python {

/// A kernel whose append and attend are those of `adapter`, an adapter from attnlab/_kernels.py.
/// The cache is in host memory. The `cpu` kernel does what the adapter leaves out, untimed. The
/// kernel's device takes its times from the adapter, which measures the user's function alone.
std::unique_ptr<Kernel> make_python_kernel(const nb::object& adapter, Features features);

}  // namespace attnlab::python

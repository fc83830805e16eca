// Calls into users' Python code, and long calls out of it.
#pragma once

#include "core/run/kernel.h"
#include "core/support/parallel_for.h"
#include "python/src/arrays.h"

namespace attnlab::python {

/// What attnlab/_calls.py makes of a call of a user's function: a status, and a value or a reason.
/// Throws CacheFull, Unsupported or KernelFailure for those statuses. A misuse of the interface or
/// Ctrl-C raises a Python exception instead, which ends the whole check.
nb::object value_of(const nb::object& outcome);

/// Joins a list of pairs of host arrays. It has lse only if every pair has.
Output to_output(nb::handle parts);

/// Replaces what is not UTF-8.
nb::object to_str(std::string_view bytes);
/// Sets an exception of attnlab/_errors.py, with the error's text.
void raise_own(const char* type, const std::exception& error);

/// Raises a pending KeyboardInterrupt.
void check_signals();

/// While it lives, other Python threads run, and Ctrl-C stops this one's parallel loops.
class Interruptible {
 public:
  Interruptible();

 private:
  nb::gil_scoped_release release_;
  InterruptionPoint point_;
};

/// A kernel whose append and attend are those of `adapter`, an adapter from attnlab/_kernels.py.
/// The cache is in host memory. The `cpu` kernel does what the adapter leaves out, untimed. The
/// kernel's device takes its times from the adapter, which measures the user's function alone.
/// An lse that the function does not give stays unwritten.
std::unique_ptr<Kernel> make_python_kernel(const nb::object& adapter, Features features);

}  // namespace attnlab::python

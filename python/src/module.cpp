#include "bench/results/build_info.h"
#include "core/support/error.h"
#include "kernels/registry.h"
#include "python/src/bindings.h"
#include "python/src/calls.h"

namespace attnlab::python {
namespace {

void translate(const std::exception_ptr& thrown, void* /*payload*/) try {
  std::rethrow_exception(thrown);
} catch (const CacheFull& error) {
  raise_own("CacheFull", error);
} catch (const Unsupported& error) {
  raise_own("Unsupported", error);
} catch (const BadInput& error) {
  PyErr_SetString(PyExc_ValueError, error.what());
}

}  // namespace
}  // namespace attnlab::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param): nanobind's signature
  using namespace attnlab::python;
  // Triton keeps its compiled kernels, and so their modules, past the end of the interpreter.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  module.attr("version") = attnlab::build_version;
  module.def("set_installation",
             [](const std::string& folder) { attnlab::set_installation(folder); });
  bind_attention(module);
  bind_checks(module);
  bind_emulator(module);
  bind_serving(module);
  bind_timing(module);
}

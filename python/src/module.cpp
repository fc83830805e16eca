#include "bench/results/build_info.h"
#include "core/support/error.h"
#include "kernels/registry.h"
#include "python/src/bindings.h"

namespace attnlab::python {
namespace {

void raise_own(const char* type, const std::exception& error) {
  PyErr_SetString(nb::module_::import_("attnlab._errors").attr(type).ptr(), error.what());
}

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
  nb::register_exception_translator(translate);
  module.attr("version") = attnlab::build_version;
  module.def("set_installation",
             [](const std::string& folder) { attnlab::set_installation(folder); });
  bind_attention(module);
  bind_checks(module);
  bind_serving(module);
  bind_timing(module);
}

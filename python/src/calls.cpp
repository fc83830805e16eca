#include "python/src/calls.h"

#include <algorithm>

#include "core/support/deadline.h"
#include "core/support/error.h"

namespace attnlab::python {
namespace {

Tensor join_rows(const std::vector<Tensor>& parts) {
  Shape shape = parts.at(0).shape();
  shape[0] = 0;
  for (const Tensor& part : parts) shape[0] += part.shape()[0];
  Tensor whole(parts[0].dtype(), shape);
  std::byte* end = whole.bytes().data();
  for (const Tensor& part : parts) {
    end = std::ranges::copy((part.dtype() == whole.dtype() ? part : part.as(whole.dtype())).bytes(),
                            end)
              .out;
  }
  return whole;
}

}  // namespace

nb::object value_of(const nb::object& outcome) {
  const auto status = nb::cast<std::string>(outcome[0]);
  if (status == "ok") return outcome[1];
  const auto reason = nb::cast<std::string>(outcome[1]);
  if (status == "refused") throw CacheFull("{}", reason);
  if (status == "unsupported") throw Unsupported("{}", reason);
  if (status == "raised") throw CodeRaised(reason, nb::cast<std::string>(outcome[2]));
  throw KernelFailure("{}", reason);
}

Output to_output(nb::handle parts) {
  std::vector<Tensor> outs, lses;
  for (const auto& [out, lse] :
       nb::cast<std::vector<std::pair<HostArray, std::optional<HostArray>>>>(parts)) {
    outs.push_back(to_tensor(out));
    if (lse) lses.push_back(to_tensor(*lse));
  }
  return {join_rows(outs), lses.size() == outs.size() ? join_rows(lses) : Tensor()};
}

nb::object to_str(std::string_view bytes) {
  return nb::steal(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "replace"));
}

void raise_own(const char* type, const std::exception& error) {
  PyErr_SetObject(nb::module_::import_("attnlab._errors").attr(type).ptr(),
                  to_str(error.what()).ptr());
}

void check_signals() {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

Interruptible::Interruptible()
    : point_([next = Deadline(0.05)]() mutable {
        if (!next.passed()) return;
        next = Deadline(0.05);
        const nb::gil_scoped_acquire lock;
        check_signals();
      }) {}

}  // namespace attnlab::python

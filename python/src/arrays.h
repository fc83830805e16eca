// Tensors across the border. Python's side is attnlab/_arrays.py.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "core/formats/case_file.h"
#include "core/run/staged_step.h"

namespace attnlab::python {

namespace nb = nanobind;

/// Any DLPack array in host memory, with any strides, and the name of its dtype.
using HostArray = std::pair<nb::ndarray<nb::ro, nb::device::cpu>, std::string>;
using HostArrays = std::map<std::string, HostArray>;

Tensor to_tensor(const HostArray& array);
TensorFile to_tensor_file(const HostArrays& arrays);

/// A copy as (bytes, dtype, shape).
nb::tuple to_raw(Tensor tensor);

/// Bytes within `owner`, which Python may write. They live for as long as it holds a view of them.
nb::object share_bytes(std::shared_ptr<void> owner, void* begin, int64_t count);

/// The fields of attnlab.Spec that are not at their defaults, with tensors raw.
nb::dict spec_fields(const Layer& layer, std::optional<int64_t> q_offset = std::nullopt);

/// The same, with q, k, v and the query terms, for a case of one sequence. A latent one has no v.
nb::dict case_fields(const Case& item);

}  // namespace attnlab::python

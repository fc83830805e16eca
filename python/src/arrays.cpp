#include "python/src/arrays.h"

#include <cstring>

#include "core/attention/terms.h"
#include "core/support/error.h"

namespace attnlab::python {
namespace {

DType dtype_named(const std::string& name) {
  for (int index = 0; index <= static_cast<int>(DType::u8); ++index) {
    if (name_of(static_cast<DType>(index)) == name) return static_cast<DType>(index);
  }
  throw BadInput("unknown dtype '{}'", name);
}

/// Copies everything under one index of the axes before `axis`, and returns the end of the copy.
std::byte* gather(const HostArray::first_type& array, size_t axis, const std::byte* from,
                  std::byte* to) {
  const auto element = static_cast<int64_t>(array.itemsize());
  if (axis == array.ndim()) return std::copy_n(from, element, to);
  const auto extent = static_cast<int64_t>(array.shape(axis));
  if (axis + 1 == array.ndim() && array.stride(axis) == 1)
    return std::copy_n(from, extent * element, to);
  for (int64_t i = 0; i < extent; ++i)
    to = gather(array, axis + 1, from + i * array.stride(axis) * element, to);
  return to;
}

}  // namespace

Tensor to_tensor(const HostArray& array) {
  const auto& [data, dtype] = array;
  Tensor tensor(dtype_named(dtype), Shape(data.shape_ptr(), data.shape_ptr() + data.ndim()));
  if (tensor.bytes().size() != data.nbytes())
    throw BadInput("the array's elements are not {}", dtype);
  gather(data, 0, static_cast<const std::byte*>(data.data()), tensor.bytes().data());
  return tensor;
}

TensorFile to_tensor_file(const HostArrays& arrays) {
  TensorFile file;
  for (const auto& [name, array] : arrays) file.tensors[name] = to_tensor(array);
  return file;
}

nb::tuple to_raw(Tensor tensor) {
  const auto kept = std::make_shared<Tensor>(std::move(tensor));
  return nb::make_tuple(share_bytes(kept, kept->bytes().data(), std::ssize(kept->bytes())),
                        std::string(name_of(kept->dtype())), kept->shape());
}

nb::object share_bytes(std::shared_ptr<void> owner, void* begin, int64_t count) {
  const nb::capsule holder(new std::shared_ptr<void>(std::move(owner)), [](void* held) noexcept {
    delete static_cast<std::shared_ptr<void>*>(held);
  });
  return nb::cast(
      nb::ndarray<nb::numpy, std::uint8_t>(begin, {static_cast<size_t>(count)}, holder));
}

nb::dict spec_fields(const Layer& layer, std::optional<int64_t> q_offset) {
  nb::dict fields;
  for (const ScalarTerm& row : scalar_terms()) {
    if (!row.is_on(layer)) continue;
    fields[row.term.name.c_str()] = row.visit(layer, [](auto value) { return nb::cast(value); });
  }
  for (const HeadTerm& row : head_terms()) {
    const std::vector<double> values((layer.*row.field).begin(), (layer.*row.field).end());
    if (!values.empty())
      fields[row.term.name.c_str()] = to_raw({DType::f32, {std::ssize(values)}, values});
  }
  fields["scale"] = layer.scale();
  fields["q_offset"] = q_offset;
  return fields;
}

nb::dict case_fields(const Case& item) {
  const auto copy_of = [](const Tensor& tensor) {
    return to_raw(tensor.rows(0, tensor.shape()[0]));
  };
  nb::dict fields = spec_fields(item.layer, item.sequences.at(0).q_offset);
  fields["q"] = copy_of(item.q);
  fields["k"] = copy_of(item.k);
  fields["v"] = copy_of(item.v);
  for (const QueryTerm& row : query_terms()) {
    if (const auto& tensor = item.*row.field) fields[row.term.name.c_str()] = copy_of(*tensor);
  }
  return fields;
}

}  // namespace attnlab::python

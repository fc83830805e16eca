#include "python/src/arrays.h"

#include <cstring>

#include "core/formats/case_file.h"
#include "core/support/error.h"

namespace attnlab::python {
namespace {

DType dtype_named(const std::string& name) {
  for (int index = 0; index <= static_cast<int>(DType::e8m0); ++index) {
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
  const auto to_object = []<class T>(const T& value) {
    if constexpr (std::same_as<T, CacheFormat> || NamedEnum<T>) {
      return nb::cast(to_text(value));
    } else {
      return nb::cast(value);
    }
  };
  for (const ScalarTerm& row : case_terms()) {
    if (row.is_on(layer)) fields[row.term.name.c_str()] = row.visit(layer, to_object);
  }
  if (layer.latent) {
    fields["v_dim"] = layer.v_dim;
    fields["v_scale"] = layer.tensor_scale(Side::v);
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
  nb::dict fields = spec_fields(item.layer, item.sequences.at(0).q_offset);
  fields["q"] = to_raw(item.q);
  for (const Side side : item.layer.stored_sides()) {
    fields[side == Side::k ? "k" : "v"] = to_raw(item.own(side));
    if (item.extra_indices)
      fields[side == Side::k ? "extra_keys" : "extra_values"] = to_raw(item.extra(side));
  }
  for (const QueryTerm& row : query_terms()) {
    if (!(item.*row.field)) continue;
    Tensor tensor = as_users_have_it(row, (item.*row.field).value());
    if (row.form == TermForm::ranges) tensor.reshape({tensor.shape()[1], 2});
    fields[row.term.name.c_str()] = to_raw(std::move(tensor));
  }
  return fields;
}

}  // namespace attnlab::python

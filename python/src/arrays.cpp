#include "python/src/arrays.h"

#include <cstring>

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

nb::object per_head(const std::vector<float>& values) {
  if (values.empty()) return nb::none();
  return to_raw(
      {DType::f32, {std::ssize(values)}, std::vector<double>(values.begin(), values.end())});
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
  const Spec& spec = layer.spec;
  nb::dict fields;
  fields["causal"] = spec.causal;
  fields["prefix"] = spec.prefix > 0 ? std::optional(spec.prefix) : std::nullopt;
  fields["window"] = spec.window;
  fields["sink_tokens"] = spec.sink_tokens;
  fields["lookahead"] = spec.lookahead;
  fields["local_block"] = spec.local_block;
  fields["scale"] = layer.scale();
  fields["softcap"] = spec.softcap;
  fields["q_offset"] = q_offset;
  fields["alibi_slopes"] = per_head(layer.alibi_slopes);
  fields["sink_logits"] = per_head(layer.sink_logits);
  return fields;
}

nb::dict case_fields(const Case& item) {
  nb::dict fields = spec_fields(item.layer, item.sequences.at(0).q_offset);
  fields["q"] = to_raw(item.q);
  fields["k"] = to_raw(item.k);
  fields["v"] = to_raw(item.v);
  if (item.mask) fields["mask"] = to_raw(*item.mask);
  if (item.bias) fields["bias"] = to_raw(*item.bias);
  return fields;
}

}  // namespace attnlab::python

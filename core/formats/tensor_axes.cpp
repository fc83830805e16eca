#include "core/formats/tensor_axes.h"

#include <algorithm>
#include <set>

#include "core/attention/terms.h"
#include "core/formats/safetensors.h"
#include "core/support/integer.h"

namespace attnlab {
namespace {

/// The letters that a tensor's order may have. The last of them must come last, if it is d or k.
std::string letters_for(const std::string& tensor) {
  std::vector<std::string> known{
      "q", "k", "v", "k_cache", "v_cache", "extra_keys", "extra_values", "out", "lse"};
  if (tensor.empty() || std::ranges::count(known, tensor) > 0) return "bhsd";
  for (const QueryTerm& row : query_terms()) {
    if (row.term.name == tensor) return "bhqk";
    known.push_back(row.term.name);
  }
  throw unknown_name("tensor", tensor, known);
}

void require_order(const std::string& tensor, const std::string& order) {
  const std::string letters = letters_for(tensor);
  const size_t innermost = order.find(letters.back());
  const bool ends_well =
      innermost == std::string::npos ? tensor == "lse" : innermost + 1 == order.size();
  const bool repeats = std::set<char>(order.begin(), order.end()).size() < order.size();
  if (!order.empty() && ends_well && !repeats &&
      order.find_first_not_of(letters) == std::string::npos)
    return;
  throw BadInput("expected an order of the letters {}, with {} last, got '{}'", letters,
                 letters.back(), order);
}

}  // namespace

AxisOrders parse_axis_orders(std::string_view list) {
  AxisOrders orders;
  for (const std::string& item : split(lower_case(list), ',')) {
    const std::vector<std::string> sides = split(item, '=');
    const std::string tensor = sides.size() == 2 ? sides[0] : "";
    const std::string& order = sides.size() == 2 ? sides[1] : item;
    require_order(tensor, order);
    orders[tensor] = order;
    if (tensor.empty()) orders["q"] = orders["k"] = orders["v"] = order;
  }
  // Values lie as keys do, unless they have an order of their own.
  for (const auto& [keys, values] : {std::pair{"k", "v"}, {"k_cache", "v_cache"}}) {
    if (orders.contains(keys)) orders.try_emplace(values, orders.at(keys));
  }
  return orders;
}

std::optional<AxisView> view_as(const Shape& shape, std::string order) {
  if (order.size() == shape.size() + 1) std::erase(order, 'b');
  if (order.size() + 1 == shape.size() && order.find('b') == std::string::npos)
    order.insert(0, "b");
  if (order.size() != shape.size()) return std::nullopt;
  AxisView view{order};
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    const AxisView::Dimension dimension{shape[axis], shape[axis] == 1 ? 0 : stride};
    const char letter = order[axis];
    if (letter == 'b') view.batch = dimension;
    if (letter == 'h') view.heads = dimension;
    if (letter == 's' || letter == 'q') view.tokens = dimension;
    if (letter == 'd' || letter == 'k') view.width = shape[axis];
    stride = checked_product({stride, shape[axis]});
  }
  return view;
}

Tensor pack(const Tensor& tensor, const AxisView& view, std::span<const int64_t> rows,
            int64_t width) {
  Shape shape{0, view.heads.extent, width};
  for (const int64_t count : rows) shape[0] = checked_sum({shape[0], count});
  require_range("a tensor's size in bytes", bytes_of(tensor.dtype(), shape), 0,
                max_tensor_file_bytes);
  Tensor packed(tensor.dtype(), shape);
  if (packed.elements() == 0) return packed;
  const int64_t size = size_of(tensor.dtype());
  std::byte* to = packed.row(0);
  for (int64_t sequence = 0; sequence < std::ssize(rows); ++sequence) {
    for (int64_t token = 0; token < rows[sequence]; ++token) {
      for (int64_t head = 0; head < view.heads.extent; ++head) {
        const int64_t first =
            sequence * view.batch.stride + token * view.tokens.stride + head * view.heads.stride;
        to = std::copy_n(tensor.bytes().data() + first * size, width * size, to);
      }
    }
  }
  return packed;
}

Tensor transposed(const Tensor& tensor) {
  Shape shape = tensor.shape();
  const AxisView view = view_as(shape, shape.size() == 2 ? "hs" : "hsd").value();
  Tensor swapped = pack(tensor, view, {&view.tokens.extent, 1}, view.width);
  std::swap(shape[0], shape[1]);
  swapped.reshape(shape);
  return swapped;
}

}  // namespace attnlab

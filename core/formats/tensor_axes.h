// Orders of axes, written as letters: b for the batch, h for heads, s (in a mask, q) for tokens,
// and last d for channels (in a mask, k for keys). PyTorch's attention takes "bhsd".
#pragma once

#include <map>
#include <optional>

#include "core/support/tensor.h"

namespace attnlab {

/// By the tensor's name. An order that was given for all of q, k and v is also under "".
using AxisOrders = std::map<std::string, std::string>;

/// From a list such as "bhsd,out=bshd", in which later items win. Throws BadInput.
AxisOrders parse_axis_orders(std::string_view list);

/// Where a tensor's axes lie under an order. One that the order lacks has the extent 1.
struct AxisView {
  struct Dimension {
    int64_t extent = 1;
    int64_t stride = 0;  ///< in elements; 0 if the extent is 1, so that such an axis broadcasts

    bool operator==(const Dimension&) const = default;
  };

  std::string order;
  Dimension batch, tokens, heads;
  int64_t width = 1;  ///< of the channels or the keys

  bool has_batch() const { return order.find('b') != std::string::npos; }
  bool reads_like(const AxisView& other) const {
    return batch == other.batch && tokens == other.tokens && heads == other.heads;
  }
};

/// The order gains or loses its b if the rank asks for that. Absent if the rank still differs.
std::optional<AxisView> view_as(const Shape& shape, std::string order);

/// [sum of rows, heads, width]: the first rows[i] tokens of each sequence i, laid end to end.
Tensor pack(const Tensor& tensor, const AxisView& view, std::span<const int64_t> rows,
            int64_t width);

/// A tensor of two or three axes, with the first two swapped.
Tensor transposed(const Tensor& tensor);

}  // namespace attnlab

#pragma once

#include "core/formats/safetensors.h"
#include "core/formats/tensor_axes.h"

namespace attnlab {

struct Arrangement {
  std::string note;  ///< for the user; mostly empty if the axes were a case's own
  bool may_have_heads_first = false;
};

/// Gives a dump's tensors the axes of a case. Each order comes from `given`, or else from the
/// shapes. Where those allow several, a case's own holds for a q of three axes, and any other file
/// is refused with BadInput.
Arrangement arrange_axes(TensorFile& file, const AxisOrders& given);

}  // namespace attnlab

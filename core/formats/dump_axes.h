#pragma once

#include "core/formats/safetensors.h"
#include "core/formats/tensor_axes.h"

namespace attnlab {

/// Gives a dump's tensors the axes of a case, and says for the user how it read them; nothing if
/// they had those already. Each order comes from `given`, or else from the shapes. Where those
/// allow several, a case's own holds for a q of three axes, and any other file is refused with
/// BadInput.
std::string arrange_axes(TensorFile& file, const AxisOrders& given);

}  // namespace attnlab

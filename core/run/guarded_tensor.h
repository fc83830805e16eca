#pragma once

#include "core/run/device.h"
#include "core/support/tensor.h"

namespace attnlab {

/// Device memory for a kernel to write: NaN at first, and followed by a canary.
class GuardedTensor {
 public:
  GuardedTensor(Device& device, const char* name, DType dtype, Shape shape);

  std::byte* data() const { return memory_.get(); }

  /// Both throw KernelFailure if the canary has changed.
  void require_intact() const;
  Tensor download() const;

 private:
  Device& device_;
  const char* name_;
  DType dtype_;
  Shape shape_;
  int64_t bytes_;
  Memory memory_;
};

}  // namespace attnlab

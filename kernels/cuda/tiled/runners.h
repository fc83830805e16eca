// The device functions that can run a problem, one for each path.
#pragma once

#include <array>
#include <memory>

#include "kernels/cuda/tiled/functions.h"

namespace attnlab::cuda {

class CodePathRunner {
 public:
  virtual ~CodePathRunner() = default;

  virtual BlockShape shape() const = 0;
  /// Such as "prefill128x64".
  virtual std::string name() const = 0;
  virtual void run(const TiledArguments& arguments, unsigned blocks, void* stream) const = 0;
};

/// Null where a path has no function for the problem, or none that fits the device.
using PathRunners = std::array<std::unique_ptr<CodePathRunner>, path_count>;

/// Those of the tiled kernel. Throws Unsupported, naming `kernel`, if there is none.
PathRunners make_tiled_runners(const attnlab_problem& problem, const std::string& kernel);

/// Of a cache that make_tiled_runners takes.
Packing packing_of(const RowFormat& format);

}  // namespace attnlab::cuda

#include "core/run/kernel.h"

#include <algorithm>

#include "core/support/error.h"
#include "core/support/text.h"

namespace attnlab {

std::unique_ptr<Plan> Kernel::plan(const Problem& problem) const {
  if (std::ranges::count(info_.dtypes, problem.layer.dtype) == 0) {
    throw Unsupported("{} does not support {}", info_.name, name_of(problem.layer.dtype));
  }
  if (const Features missing = problem.features() & ~info_.features; missing != 0) {
    throw Unsupported("{} does not support {}", info_.name, join(feature_names(missing), ", "));
  }
  return make_plan(problem);
}

}  // namespace attnlab

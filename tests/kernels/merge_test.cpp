#include <cmath>

#include "core/support/random.h"
#include "reference/expected.h"
#include "tests/kernels/kernel_suite.h"

namespace attnlab {
namespace {

TEST_P(KernelSuite, MergeWeighsPartsByTheirLse) {
  if (!kernel().info().has_merge) GTEST_SKIP() << "it has no merge";
  constexpr int64_t rows = 11;
  for (const DType dtype : kernel().info().dtypes) {
    for (const int64_t parts : {1, 2, 37}) {
      Random random{parts};
      const int64_t v_dim = parts == 2 ? 128 : 64;
      std::vector<double> out(parts * rows * v_dim);
      std::vector<double> lse(parts * rows);
      for (size_t i = 0; i < lse.size(); ++i) {
        // Row 0 is empty in every part, and rows lie far apart on both sides of zero.
        const auto row = static_cast<int64_t>(i % rows);
        const bool empty = row == 0 || random.below(4) == 0;
        lse[i] = empty ? -INFINITY : 100.0 * (row - 5) + 3 * random.normal();
        for (int64_t d = 0; d < v_dim; ++d) out[i * v_dim + d] = empty ? 0 : random.normal();
      }
      const Output split{{dtype, {parts, rows, v_dim}, out}, {DType::f32, {parts, rows}, lse}};
      EXPECT_TRUE(within_bound(run_merge(kernel(), split), expect_merge(split.out, split.lse)))
          << parts << " parts in " << name_of(dtype);
    }
  }
}

}  // namespace
}  // namespace attnlab

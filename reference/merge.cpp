#include "reference/merge.h"

#include <algorithm>

namespace attnlab {

// A merge is attention with one key for each part, whose score is the part's lse.
Expected expect_merge(const Tensor& part_out, const Tensor& part_lse) {
  const int64_t parts = part_out.shape()[0];
  const int64_t rows = part_out.shape()[1];
  const Layer layer{.q_heads = rows,
                    .kv_heads = rows,
                    .head_dim = 1,
                    .v_dim = part_out.shape()[2],
                    .dtype = part_out.dtype(),
                    .spec = {.causal = false}};
  const std::vector<double> lse = part_lse.values();
  const auto zero = [](int64_t, int64_t, std::span<double> vector) {
    std::ranges::fill(vector, 0);
  };
  const SequenceData data{
      .kv_len = parts,
      .query = zero,
      .key = zero,
      .value =
          [&](int64_t part, int64_t row, std::span<double> vector) {
            widen(layer.dtype, part_out.row(part) + row * layer.v_dim * size_of(layer.dtype),
                  vector);
          },
      .bias = [&](int64_t, int64_t row, int64_t part) { return lse[part * rows + row]; }};
  Expected expected = expect(layer, data, std::vector<int64_t>{0});
  expected.q_heads = 1;
  return expected;
}

}  // namespace attnlab

#include "reference/expected.h"
#include <algorithm>
#include <cmath>
#include <numeric>
#include "core/support/integer.h"
#include "core/support/parallel_for.h"
#include "reference/oracle.h"

namespace attnlab {
namespace {

/// Enough rows for a fast matrix product, but fewer if they are long, to bound the memory.
int64_t positions_per_tile(const Layer& layer, int64_t keys) {
  const int64_t rows = std::min<int64_t>(128, (int64_t{1} << 21) / std::max<int64_t>(keys, 1));
  return std::max<int64_t>(1, rows / layer.group());
}

}  // namespace

void Expected::append(const Expected& later_rows) {
  for (const auto field : fields) {
    const std::vector<double>& more = later_rows.*field;
    (this->*field).insert((this->*field).end(), more.begin(), more.end());
  }
}

Expected expect(const Layer& layer, const SequenceData& data, std::span<const int64_t> positions,
                const Allowance& allowance) {
  const bool bounded = allowance.tolerance != Tolerance::none;
  const size_t rows = positions.size() * layer.q_heads;
  const size_t bounded_rows = bounded ? rows : 0;
  Expected expected{.q_heads = layer.q_heads,
                    .v_dim = layer.v_dim,
                    .out = std::vector<double>(rows * layer.v_dim),
                    .out_bound = std::vector<double>(bounded_rows * layer.v_dim),
                    .lse = std::vector<double>(rows),
                    .lse_bound = std::vector<double>(bounded_rows),
                    .rounding_share = std::vector<double>(bounded_rows)};
  const int64_t height = positions_per_tile(layer, data.kv_len);
  const int64_t tiles = ceil_div(std::ssize(positions), height);

  parallel_for(tiles * layer.kv_heads, hardware_threads(), [&](int64_t task, int) {
    const int64_t kv_head = task % layer.kv_heads;
    const int64_t first = task / layer.kv_heads * height;
    const auto store = [&](const Matrix& from, std::vector<double>& to) {
      for (int64_t r = 0; r < from.rows(); ++r) {
        const int64_t head = kv_head * layer.group() + r % layer.group();
        const int64_t row = (first + r / layer.group()) * layer.q_heads + head;
        std::copy_n(from.row(r).data(), from.cols(), &to[row * from.cols()]);
      }
    };
    const int64_t count = std::min<int64_t>(height, std::ssize(positions) - first);
    const OracleTile tile = attend_tile(layer, data, positions.subspan(first, count), kv_head);
    store(tile.out, expected.out);
    store(tile.lse, expected.lse);
    if (!bounded) return;
    const TileBound bound = error_bound(layer, tile, allowance);
    store(bound.out, expected.out_bound);
    store(bound.lse, expected.lse_bound);
    store(bound.rounding_share, expected.rounding_share);
  });
  return expected;
}

Expected expect(const Case& item, const Allowance& allowance) {
  const CaseTokens tokens(item);
  Expected whole{.q_heads = item.layer.q_heads, .v_dim = item.layer.v_dim};
  for (RequestId request = 0; request < std::ssize(item.sequences); ++request) {
    const Lengths& lengths = item.sequences[request];
    std::vector<int64_t> positions(lengths.q_len);
    std::iota(positions.begin(), positions.end(), lengths.q_offset);
    const SequenceData data = sequence_data(item.layer, tokens, request, lengths.kv_len);
    whole.append(expect(item.layer, data, positions, allowance));
  }
  return whole;
}

int64_t oracle_bytes(const Layer& layer, int64_t keys) {
  const int64_t rows = positions_per_tile(layer, keys) * layer.group();
  const int64_t doubles_per_key = 6 * rows + 3;
  return checked_product({keys, doubles_per_key, sizeof(double), hardware_threads()});
}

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

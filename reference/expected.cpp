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

double error_ratio(double actual, double expected, double bound) {
  if (actual == expected) return 0;
  const double ratio = std::abs(actual - expected) / bound;
  return std::isnan(ratio) ? INFINITY : ratio;
}

}  // namespace

void Expected::append(const Expected& later_rows) {
  for (const auto field :
       {&Expected::out, &Expected::out_bound, &Expected::lse, &Expected::lse_bound}) {
    std::ranges::copy(later_rows.*field, std::back_inserter(this->*field));
  }
}

Expected expect(const Layer& layer, const SequenceData& data, std::span<const int64_t> positions,
                Tolerance tolerance) {
  const size_t rows = positions.size() * layer.q_heads;
  const size_t bounded_rows = tolerance == Tolerance::none ? 0 : rows;
  Expected expected{.q_heads = layer.q_heads,
                    .v_dim = layer.v_dim,
                    .out = std::vector<double>(rows * layer.v_dim),
                    .out_bound = std::vector<double>(bounded_rows * layer.v_dim),
                    .lse = std::vector<double>(rows),
                    .lse_bound = std::vector<double>(bounded_rows)};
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
    if (tolerance == Tolerance::none) return;
    const TileBound bound = error_bound(layer, tile, tolerance);
    store(bound.out, expected.out_bound);
    store(bound.lse, expected.lse_bound);
  });
  return expected;
}

Expected expect(const Case& item, Tolerance tolerance) {
  const CaseTokens tokens(item);
  Expected whole{.q_heads = item.layer.q_heads, .v_dim = item.layer.v_dim};
  for (RequestId request = 0; request < std::ssize(item.sequences); ++request) {
    const Lengths& lengths = item.sequences[request];
    std::vector<int64_t> positions(lengths.q_len);
    std::iota(positions.begin(), positions.end(), lengths.q_offset);
    const SequenceData data = sequence_data(item.layer, tokens, request, lengths.kv_len);
    whole.append(expect(item.layer, data, positions, tolerance));
  }
  return whole;
}

int64_t oracle_bytes(const Layer& layer, int64_t keys) {
  const int64_t rows = positions_per_tile(layer, keys) * layer.group();
  const int64_t doubles_per_key = 6 * rows + 2 * (layer.head_dim + layer.v_dim);
  return checked_product({keys, doubles_per_key, sizeof(double), hardware_threads()});
}

std::string Discrepancy::describe() const {
  const std::string place = channel ? fmt::format("out at head {}, channel {}", head, *channel)
                                    : fmt::format("lse at head {}", head);
  return fmt::format("{} is {:.7g}, expected {:.7g} ± {:.2g}", place, actual, expected, bound);
}

Discrepancy compare(const Expected& expected, std::span<const double> out,
                    std::span<const double> lse) {
  if (out.size() != expected.out_bound.size() ||
      (!lse.empty() && lse.size() != expected.lse.size())) {
    throw BadInput("out and lse have {} and {} elements, expected {} and {}", out.size(),
                   lse.size(), expected.out_bound.size(), expected.lse.size());
  }
  Discrepancy worst;
  const auto consider = [&](int64_t row, std::optional<int64_t> channel, double actual,
                            double right, double bound) {
    if (const double ratio = error_ratio(actual, right, bound); ratio > worst.ratio) {
      worst = {ratio, row / expected.q_heads, row % expected.q_heads, channel, actual, right,
               bound};
    }
  };
  for (int64_t i = 0; i < std::ssize(out); ++i) {
    consider(i / expected.v_dim, i % expected.v_dim, out[i], expected.out[i],
             expected.out_bound[i]);
  }
  for (int64_t row = 0; row < std::ssize(lse); ++row) {
    consider(row, std::nullopt, lse[row], expected.lse[row], expected.lse_bound[row]);
  }
  return worst;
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

#include "reference/oracle.h"

#include <algorithm>
#include <cmath>

#include "reference/visibility.h"

namespace attnlab {
namespace {

constexpr double hidden = -std::numeric_limits<double>::infinity();

struct QueryRow {
  int64_t position, head;
};

double bias_at(const Layer& layer, const SequenceData& data, const QueryRow& row, int64_t key) {
  if (!is_visible(layer.spec, row.position, key)) return hidden;
  return data.bias ? data.bias(row.position, row.head, key) : 0;
}

/// The other keys may hold NaN, so they are never read.
std::vector<int64_t> keys_seen(const Layer& layer, const SequenceData& data,
                               std::span<const QueryRow> rows) {
  std::vector<int64_t> keys;
  for (int64_t key = 0; key < data.kv_len; ++key) {
    const auto sees = [&](const QueryRow& row) { return bias_at(layer, data, row, key) != hidden; };
    if (std::ranges::any_of(rows, sees)) keys.push_back(key);
  }
  return keys;
}

std::span<double> row_of(Matrix& matrix, int64_t row) {
  return {matrix.row(row).data(), static_cast<size_t>(matrix.cols())};
}

/// Sets one row's weights and lse. A row that sees nothing has no weight anywhere.
void softmax(OracleTile& tile, int64_t row, double sink_logit) {
  const std::span<double> weights = row_of(tile.weights, row);
  double top = sink_logit;
  for (int64_t j = 0; j < std::ssize(weights); ++j) {
    const double bias = tile.bias(row, j);
    weights[j] = bias == hidden ? hidden : tile.logits(row, j) + bias - tile.alibi(row, j);
    top = std::max(weights[j], top);
  }
  if (top == hidden) {
    std::ranges::fill(weights, 0);
    tile.lse(row) = hidden;
    return;
  }
  double sum = std::exp(sink_logit - top);
  for (double& weight : weights) sum += weight = std::exp(weight - top);
  tile.weights.row(row) /= sum;
  tile.lse(row) = top + std::log(sum);
}

}  // namespace

OracleTile attend_tile(const Layer& layer, const SequenceData& data,
                       std::span<const int64_t> positions, int64_t kv_head) {
  std::vector<QueryRow> rows;
  for (const int64_t position : positions) {
    for (int64_t member = 0; member < layer.group(); ++member) {
      rows.push_back({position, kv_head * layer.group() + member});
    }
  }
  const std::vector<int64_t> keys = keys_seen(layer, data, rows);
  const int64_t height = std::ssize(rows);
  const int64_t width = std::ssize(keys);
  OracleTile tile{.q = Matrix(height, layer.head_dim),
                  .k = Matrix(width, layer.head_dim),
                  .v = Matrix(width, layer.v_dim),
                  .bias = Matrix(height, width),
                  .alibi = Matrix(height, width),
                  .weights = Matrix(height, width),
                  .lse = Eigen::VectorXd(height)};
  for (int64_t r = 0; r < height; ++r)
    data.query(rows[r].position, rows[r].head, row_of(tile.q, r));
  for (int64_t j = 0; j < width; ++j) {
    data.key(keys[j], kv_head, row_of(tile.k, j));
    data.value(keys[j], kv_head, row_of(tile.v, j));
  }

  tile.logits = layer.scale() * product_with_transpose(tile.q, tile.k);
  if (const auto cap = layer.spec.softcap) tile.logits = *cap * (tile.logits.array() / *cap).tanh();
  for (int64_t r = 0; r < height; ++r) {
    const auto [position, head] = rows[r];
    const double slope = layer.alibi_slopes.empty() ? 0 : layer.alibi_slopes[head];
    for (int64_t j = 0; j < width; ++j) {
      tile.bias(r, j) = bias_at(layer, data, rows[r], keys[j]);
      tile.alibi(r, j) = slope * static_cast<double>(std::abs(position - keys[j]));
    }
    softmax(tile, r, layer.sink_logits.empty() ? hidden : layer.sink_logits[head]);
  }
  tile.out = product(tile.weights, tile.v);
  return tile;
}

Matrix product(const Matrix& left, const Matrix& right) { return left * right; }

Matrix product_with_transpose(const Matrix& left, const Matrix& right) {
  return left * right.transpose();
}

}  // namespace attnlab

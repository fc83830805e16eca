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

constexpr int64_t keys_in_a_block = 256;

/// The block of rows that starts at `first`.
void read_block(const KeyRows& rows, int64_t first, KeyRows::As form, Matrix& block) {
  block.resize(std::min(keys_in_a_block, std::ssize(rows.keys) - first), rows.dim);
  for (int64_t j = 0; j < block.rows(); ++j)
    rows.read(rows.keys[first + j], rows.head, row_of(block, j));
  if (form == KeyRows::As::magnitude) block = block.cwiseAbs();
  if (form == KeyRows::As::square) block = block.cwiseAbs2();
}

}  // namespace

Matrix KeyRows::dotted_with(const Matrix& left, As form) const {
  Matrix result(left.rows(), std::ssize(keys));
  Matrix block;
  for (int64_t first = 0; first < result.cols(); first += keys_in_a_block) {
    read_block(*this, first, form, block);
    const Matrix part = left * block.transpose();
    result.middleCols(first, block.rows()) = part;
  }
  return result;
}

Matrix KeyRows::weighted_by(const Matrix& weights, As form) const {
  Matrix result = Matrix::Zero(weights.rows(), dim);
  Matrix block;
  for (int64_t first = 0; first < weights.cols(); first += keys_in_a_block) {
    read_block(*this, first, form, block);
    const Matrix columns = weights.middleCols(first, block.rows());
    const Matrix part = columns * block;
    result += part;
  }
  return result;
}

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
                  .k = {data.key, keys, kv_head, layer.head_dim},
                  .v = {data.value, keys, kv_head, layer.v_dim},
                  .bias = Matrix(height, width),
                  .alibi = Matrix(height, width),
                  .weights = Matrix(height, width),
                  .lse = Eigen::VectorXd(height),
                  .farthest_alibi = Eigen::VectorXd(height)};
  for (int64_t r = 0; r < height; ++r)
    data.query(rows[r].position, rows[r].head, row_of(tile.q, r));

  tile.logits = layer.scale() * tile.k.dotted_with(tile.q);
  if (const auto cap = layer.spec.softcap) tile.logits = *cap * (tile.logits.array() / *cap).tanh();
  for (int64_t r = 0; r < height; ++r) {
    const auto [position, head] = rows[r];
    const double slope = layer.alibi_slopes.empty() ? 0 : layer.alibi_slopes[head];
    tile.farthest_alibi(r) = std::abs(slope) * static_cast<double>(data.kv_len);
    for (int64_t j = 0; j < width; ++j) {
      tile.bias(r, j) = bias_at(layer, data, rows[r], keys[j]);
      tile.alibi(r, j) = slope * static_cast<double>(std::abs(position - keys[j]));
    }
    softmax(tile, r, layer.sink_logits.empty() ? hidden : layer.sink_logits[head]);
  }
  tile.out = tile.v.weighted_by(tile.weights);
  return tile;
}

}  // namespace attnlab

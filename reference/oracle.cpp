#include "reference/oracle.h"

#include <algorithm>
#include <cmath>

#include "reference/visibility.h"

namespace attnlab {
namespace {

constexpr double hidden = QueryView::hidden;

/// The other keys may hold NaN, so they are never read.
std::vector<int64_t> keys_seen(const SequenceData& data, std::span<const QueryView> views) {
  std::vector<int64_t> keys;
  if (data.list) {  // the sequence may be far longer than its lists
    for (const QueryView& view : views) {
      std::vector<int64_t> both;
      std::ranges::set_union(keys, view.keys(), std::back_inserter(both));
      keys = std::move(both);
    }
    return keys;
  }
  for (int64_t key = 0; key < data.kv_len + data.extra_len; ++key) {
    const auto sees = [&](const QueryView& view) { return view.bias(key) != hidden; };
    if (std::ranges::any_of(views, sees)) keys.push_back(key);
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

/// A group with a bias is computed as a sum of two numbers, each as large as its largest value.
void add_biases(int64_t channels, Matrix& block) {
  for (int64_t first = 0; first < block.cols(); first += channels) {
    auto group = block.middleCols(first, std::min(channels, block.cols() - first));
    const Eigen::VectorXd largest = group.cwiseAbs().rowwise().maxCoeff();
    group = group.cwiseAbs().colwise() + largest;
  }
}

/// The block of rows that starts at `first`.
void read_block(const KeyRows& rows, int64_t first, KeyRows::As form, Matrix& block) {
  const bool with_biases = form != KeyRows::As::it_is && rows.biased_group > 0;
  const SequenceData::Reader& read = with_biases ? *rows.read_stored : rows.read;
  block.resize(std::min(keys_in_a_block, std::ssize(rows.keys) - first),
               with_biases ? rows.stored_dim : rows.dim);
  for (int64_t j = 0; j < block.rows(); ++j)
    read(rows.keys[first + j], rows.head, row_of(block, j));
  if (with_biases) {
    add_biases(rows.biased_group, block);
    block.conservativeResize(Eigen::NoChange, rows.dim);
  }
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
  const auto position_of = [&](int64_t row) { return positions[row / layer.group()]; };
  const auto head_of = [&](int64_t row) { return kv_head * layer.group() + row % layer.group(); };
  const auto biased_group = [&](Side side) {
    return layer.kv_dtype.has_bias() ? layer.codec(side).shape().channels : 0;
  };
  const int64_t height = std::ssize(positions) * layer.group();
  std::vector<QueryView> views;
  views.reserve(height);
  for (int64_t r = 0; r < height; ++r) views.emplace_back(layer, data, position_of(r), head_of(r));
  const std::vector<int64_t> keys = keys_seen(data, views);
  const int64_t width = std::ssize(keys);
  OracleTile tile{
      .q = Matrix(height, layer.head_dim),
      .k = {data.key, keys, kv_head, layer.head_dim, biased_group(Side::k)},
      .v = {data.value, keys, kv_head, layer.v_dim, biased_group(Side::v),
            layer.latent ? &data.key : &data.value, layer.latent ? layer.head_dim : layer.v_dim},
      .bias = Matrix(height, width),
      .alibi = Matrix(height, width),
      .weights = Matrix(height, width),
      .lse = Eigen::VectorXd(height),
      .farthest_alibi = Eigen::VectorXd(height)};
  for (int64_t r = 0; r < height; ++r) data.query(position_of(r), head_of(r), row_of(tile.q, r));

  tile.logits = layer.scale() * tile.k.dotted_with(tile.q);
  if (const auto cap = layer.spec.softcap) tile.logits = *cap * (tile.logits.array() / *cap).tanh();
  for (int64_t r = 0; r < height; ++r) {
    const int64_t head = head_of(r);
    const double slope = layer.alibi_slopes.empty() ? 0 : layer.alibi_slopes[head];
    tile.farthest_alibi(r) = std::abs(slope) * static_cast<double>(data.kv_len);
    for (int64_t j = 0; j < width; ++j) {
      tile.bias(r, j) = views[r].bias(keys[j]);
      tile.alibi(r, j) = slope == 0 ? 0 : slope * static_cast<double>(views[r].distance(keys[j]));
    }
    softmax(tile, r, layer.sink_logits.empty() ? hidden : layer.sink_logits[head]);
  }
  tile.out = tile.v.weighted_by(tile.weights);
  return tile;
}

}  // namespace attnlab

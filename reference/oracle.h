// Attention in float64, for a tile of queries and one KV head. This is the definition of right.
#pragma once

#include <Eigen/Core>
#include "reference/expected.h"
#include "reference/sequence_data.h"

namespace attnlab {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// K or V of the keys that a tile sees. A long sequence would take hundreds of megabytes in
/// float64, so they are read again for each product, a block at a time.
struct KeyRows {
  /// What stands in a product for each element.
  enum class As { it_is, magnitude, square };

  const SequenceData::Reader& read;
  std::vector<int64_t> keys;
  int64_t head = 0;
  int64_t dim = 0;
  int64_t biased_group = 0;  ///< the channels that share a bias in the cache, if it has any
  /// The rows in which those groups lie. A latent V is only a part of them.
  const SequenceData::Reader* read_stored = &read;
  int64_t stored_dim = dim;

  /// left [rows, dim] times their transpose.
  Matrix dotted_with(const Matrix& left, As form = As::it_is) const;
  /// weights [rows, keys] times them.
  Matrix weighted_by(const Matrix& weights, As form = As::it_is) const;
};

/// The result with the terms that lead to it, which the error bound needs. Row r is the query at
/// positions[r / group], in head r % group of the KV head's group. Columns are the keys that any of
/// the rows sees.
struct OracleTile {
  Matrix q;        ///< [rows, head_dim]
  KeyRows k;       ///< [keys, head_dim]
  KeyRows v;       ///< [keys, v_dim]
  Matrix logits;   ///< [rows, keys]: scaled and capped
  Matrix bias;     ///< [rows, keys]: -inf where hidden
  Matrix alibi;    ///< [rows, keys]: slope * distance
  Matrix weights;  ///< [rows, keys]
  Matrix out;      ///< [rows, v_dim]
  Eigen::VectorXd lse;
  Eigen::VectorXd farthest_alibi;  ///< [rows]: |slope| * kv_len
};

OracleTile attend_tile(const Layer& layer, const SequenceData& data,
                       std::span<const int64_t> positions, int64_t kv_head);

// How far rounding alone can move a result from the oracle's. docs/semantics.md has the formula.

struct TileBound {
  Matrix out;  ///< [rows, v_dim]
  Eigen::VectorXd lse;
  Eigen::VectorXd rounding_share;  ///< see Expected
};

TileBound error_bound(const Layer& layer, const OracleTile& tile, const Allowance& allowance);

}  // namespace attnlab

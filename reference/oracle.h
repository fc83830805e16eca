// Attention in float64, for a tile of queries and one KV head. This is the definition of right.
#pragma once

#include <Eigen/Core>
#include "reference/expected.h"
#include "reference/oracle.h"
#include "reference/sequence_data.h"

namespace attnlab {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// The result with the terms that lead to it, which the error bound needs. Row r is the query at
/// positions[r / group], in head r % group of the KV head's group. Columns are the keys that any of
/// the rows sees.
struct OracleTile {
  Matrix q;        ///< [rows, head_dim]
  Matrix k;        ///< [keys, head_dim]
  Matrix v;        ///< [keys, v_dim]
  Matrix logits;   ///< [rows, keys]: scaled and capped
  Matrix bias;     ///< [rows, keys]: -inf where hidden
  Matrix alibi;    ///< [rows, keys]: slope * distance
  Matrix weights;  ///< [rows, keys]
  Matrix out;      ///< [rows, v_dim]
  Eigen::VectorXd lse;
};

OracleTile attend_tile(const Layer& layer, const SequenceData& data,
                       std::span<const int64_t> positions, int64_t kv_head);

// Out of line, because Eigen's products are slow to compile.
Matrix product(const Matrix& left, const Matrix& right);
Matrix product_with_transpose(const Matrix& left, const Matrix& right);

// How far rounding alone can move a result from the oracle's. docs/semantics.md has the formula.

struct TileBound {
  Matrix out;  ///< [rows, v_dim]
  Eigen::VectorXd lse;
};

TileBound error_bound(const Layer& layer, const OracleTile& tile, Tolerance tolerance);

}  // namespace attnlab

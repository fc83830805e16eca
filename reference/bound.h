// How far rounding alone can move a result from the oracle's. docs/semantics.md has the formula.
#pragma once

#include "reference/expected.h"
#include "reference/oracle.h"

namespace attnlab {

struct BlockBound {
  Matrix out;  ///< [rows, v_dim]
  Eigen::VectorXd lse;
};

BlockBound error_bound(const Layer& layer, const OracleBlock& block, Tolerance tolerance);

}  // namespace attnlab

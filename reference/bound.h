// How far rounding alone can move a result from the oracle's. docs/semantics.md has the formula.
#pragma once

#include "reference/expected.h"
#include "reference/oracle.h"

namespace attnlab {

struct TileBound {
  Matrix out;  ///< [rows, v_dim]
  Eigen::VectorXd lse;
};

TileBound error_bound(const Layer& layer, const OracleTile& tile, Tolerance tolerance);

}  // namespace attnlab

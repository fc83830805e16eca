#include "reference/oracle.h"

#include <algorithm>
#include <cmath>

namespace attnlab {

TileBound error_bound(const Layer& layer, const OracleTile& tile, Tolerance tolerance) {
  const bool lenient = tolerance == Tolerance::lenient;
  const double e = unit_roundoff(DType::f32);
  const double u = std::max(unit_roundoff(layer.dtype), e);
  const double t = std::max(u * smallest_normal(layer.dtype), smallest_normal(DType::f32));
  const double dot_error = 2 * std::sqrt(layer.head_dim) * std::abs(layer.scale());

  // One matrix serves three purposes in turn, to save memory: it holds sum |q||k|, then each
  // score's error, then the factor on each |v_j|.
  Matrix terms = product_with_transpose(tile.q.cwiseAbs(), tile.k.cwiseAbs());
  TileBound bound{.lse = Eigen::VectorXd(tile.lse.size())};
  for (int64_t r = 0; r < terms.rows(); ++r) {
    const auto visible = [&](int64_t j) { return tile.bias(r, j) != -INFINITY; };
    double n = 0;
    double mean_error = 0;
    double top_weight = 0;
    for (int64_t j = 0; j < terms.cols(); ++j) {
      if (!visible(j)) continue;
      const double logit = tile.logits(r, j);
      const double bias = tile.bias(r, j);
      const double alibi = tile.alibi(r, j);
      double& error = terms(r, j);
      error = e * (dot_error * error + 4 * (std::abs(bias) + std::abs(alibi)));
      if (lenient) error += u * (std::abs(logit) + std::abs(logit + bias - alibi));
      n += 1;
      mean_error += tile.weights(r, j) * error;
      top_weight = std::max(top_weight, tile.weights(r, j));
    }
    const double c = e * (8 + std::max(std::sqrt(n) + n / 16, lenient ? n : 0));
    for (int64_t j = 0; j < terms.cols(); ++j) {
      const double relative = 2 * u + c + terms(r, j) + mean_error;
      terms(r, j) = visible(j) ? tile.weights(r, j) * relative + t * top_weight : 0;
    }
    bound.lse(r) = u + c + mean_error + 2 * e * std::abs(tile.lse(r));
  }
  bound.out = product(terms, tile.v.cwiseAbs()).array() + u * tile.out.array().abs() + t;
  return bound;
}

}  // namespace attnlab

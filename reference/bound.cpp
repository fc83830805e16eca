// docs/semantics.md gives the formula, with the same letters.
#include "reference/oracle.h"

#include <algorithm>
#include <cmath>

namespace attnlab {
namespace {

constexpr double e = 0x1p-24;

/// What an A100 can lose for each term of a sum: it keeps one bit more than float32 of each
/// product, and cuts the total to float32 after every eight (Fasi et al. 2021; arXiv 2512.07004).
constexpr double truncation_per_term = 1.25 * e;

class BoundBuilder {
 public:
  BoundBuilder(const Layer& layer, const OracleTile& tile, const Allowance& allowance)
      : layer_(layer),
        tile_(tile),
        lenient_(allowance.tolerance == Tolerance::lenient),
        products_(limits_of(allowance.precision.products)),
        weights_(limits_of(allowance.precision.weights)),
        sums_(limits_of(allowance.precision.accumulator)),
        u_(std::max(unit_roundoff(layer.dtype), e)),
        t_(std::max(u_ * smallest_normal(layer.dtype), smallest_normal(DType::f32))),
        terms_(tile.k.dotted_with(tile.q.cwiseAbs(), KeyRows::As::magnitude)),
        coarse_errors_(terms_.cols()) {
    // Tensor cores take a code times its scale only once that is rounded to q's dtype.
    if (layer.kv_dtype.grouping && allowance.precision.tensor_cores && u_ > e)
      products_.roundoff = std::max(products_.roundoff, u_);
    const bool narrow_products = u_ > e || products_.roundoff > 0;
    truncation_ = allowance.precision.tensor_cores && narrow_products ? truncation_per_term : 0;
    if ((lenient_ && u_ > e) || products_.roundoff + sums_.roundoff > 0)
      squares_ = tile.k.dotted_with(tile.q.cwiseAbs2(), KeyRows::As::square);
  }

  TileBound build() && {
    TileBound bound{.lse = Eigen::VectorXd(terms_.rows()),
                    .rounding_share = Eigen::VectorXd(terms_.rows())};
    for (int64_t row = 0; row < terms_.rows(); ++row) bound_row(row, bound);
    bound.out = tile_.v.weighted_by(terms_, KeyRows::As::magnitude).array() +
                u_ * tile_.out.array().abs() + t_ +
                static_cast<double>(terms_.cols()) * sums_.underflow;
    if (sums_.underflow > 0) {
      const Matrix totals =
          tile_.v.weighted_by(Matrix::Ones(1, terms_.cols()), KeyRows::As::magnitude);
      if (totals.maxCoeff() > sums_.largest) bound.out.setConstant(INFINITY);
    }
    return bound;
  }

 private:
  bool is_visible(int64_t row, int64_t j) const { return tile_.bias(row, j) != -INFINITY; }

  /// The part of a score's error that comes from formats coarser than float32, and from ALiBi that
  /// is counted from the first key.
  double coarse_error(int64_t row, int64_t j) const {
    const double logit = tile_.logits(row, j);
    double spread = 0;  // of the error that rounding each channel of q or k causes
    if (squares_.size() > 0) {
      const double flattening = layer_.spec.softcap ? logit / *layer_.spec.softcap : 0;
      spread =
          std::abs(layer_.scale()) * std::sqrt(squares_(row, j)) * (1 - flattening * flattening);
    }
    double error = products_.roundoff * (2 * std::abs(logit) + 4 * spread) +
                   sums_.roundoff * std::sqrt(layer_.head_dim) * (std::abs(logit) + spread);
    if (lenient_) {
      // A cap is a division, a tanh and a product, each rounded.
      if (layer_.spec.softcap) error += 2 * u_ * std::abs(logit);
      const double added = tile_.bias(row, j) - tile_.alibi(row, j);
      error +=
          u_ * (std::max(std::abs(logit), 2 * spread) + std::abs(added) + std::abs(logit + added)) +
          2 * e * tile_.farthest_alibi(row);
    }
    return error;
  }

  /// An error in the score of a key that takes nearly all the weight cancels against the
  /// denominator's. This is how much of the two does, even if every other key errs against it.
  double cancelled(int64_t row, int64_t heaviest, double sink_weight) const {
    const double own = coarse_errors_[heaviest];
    if (own == 0 || tile_.weights(row, heaviest) < 0.5) return 0;
    double rest = sink_weight * std::exp(own);
    for (int64_t j = 0; j < terms_.cols(); ++j) {
      if (j != heaviest && is_visible(row, j))
        rest += tile_.weights(row, j) * std::exp(own + coarse_errors_[j]);
    }
    return std::fmax(0, 2 * own - (4 * own + 1) * rest);
  }

  /// Turns a row of terms_ from sum |q||k| into each score's error, and then into the factor on
  /// each |v_j|.
  void bound_row(int64_t row, TileBound& bound) {
    const auto dim = static_cast<double>(layer_.head_dim);
    const double dot_error =
        (2 * e * std::sqrt(dim) + truncation_ * dim) * std::abs(layer_.scale());
    const bool coarse = lenient_ || squares_.size() > 0;
    double n = 0;
    double mean_error = 0;
    double sink_weight = 1;
    int64_t heaviest = 0;
    for (int64_t j = 0; j < terms_.cols(); ++j) {
      if (!is_visible(row, j)) continue;
      const double weight = tile_.weights(row, j);
      coarse_errors_[j] = coarse ? coarse_error(row, j) : 0;
      terms_(row, j) = dot_error * terms_(row, j) + coarse_errors_[j] +
                       4 * e * (std::abs(tile_.bias(row, j)) + std::abs(tile_.alibi(row, j)));
      n += 1;
      mean_error += weight * terms_(row, j);
      sink_weight -= weight;
      if (weight > tile_.weights(row, heaviest)) heaviest = j;
    }
    if (layer_.sink_logits.empty()) sink_weight = 0;
    const double top_weight = n > 0 ? std::max(tile_.weights(row, heaviest), sink_weight) : 0;
    const double c = e * (8 + std::max(std::sqrt(n) + n / 16, lenient_ ? n : 0)) +
                     (truncation_ + sums_.roundoff) * n;
    const double shared = 2 * (u_ + products_.roundoff + weights_.roundoff) + c + mean_error;
    const double flushed = std::max(products_.underflow, weights_.underflow) * top_weight;
    double factors = t_;
    // Eager attention rounds its weights after it has divided them by their sum.
    const double lost = std::max(flushed, lenient_ ? t_ : 0);
    for (int64_t j = 0; j < terms_.cols(); ++j) {
      const double weight = tile_.weights(row, j);
      terms_(row, j) = is_visible(row, j) ? weight * (shared + terms_(row, j)) + t_ * top_weight +
                                                std::min(weight, lost)
                                          : 0;
      factors += terms_(row, j);
    }
    if (n > 0)
      terms_(row, heaviest) -= tile_.weights(row, heaviest) * cancelled(row, heaviest, sink_weight);
    bound.lse(row) = u_ + products_.roundoff + weights_.roundoff + n * flushed + c + mean_error +
                     2 * e * std::abs(tile_.lse(row));
    const double weight_of_keys = std::max(0.0, 1 - sink_weight);
    const double underflow = t_ * (1 + n * top_weight);
    bound.rounding_share(row) = (underflow + (u_ + 8 * e) * weight_of_keys) / factors;
  }

  const Layer& layer_;
  const OracleTile& tile_;
  bool lenient_;
  FormatLimits products_, weights_, sums_;
  double u_, t_, truncation_ = 0;
  Matrix terms_;
  Matrix squares_;  ///< sum of (q k)^2 over the channels; empty where no term needs it
  std::vector<double> coarse_errors_;  ///< of one row
};

}  // namespace

TileBound error_bound(const Layer& layer, const OracleTile& tile, const Allowance& allowance) {
  return BoundBuilder(layer, tile, allowance).build();
}

}  // namespace attnlab

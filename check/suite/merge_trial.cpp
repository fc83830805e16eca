#include "check/suite/suite.h"

#include <fmt/format.h>

#include <cmath>

#include "core/support/random.h"
#include "core/support/text.h"
#include "reference/expected.h"

namespace attnlab::conformance {
namespace {

Output make_parts(const MergeTrial& trial) {
  Random random{trial.seed};
  std::vector<double> out;
  std::vector<double> lse;
  for (int64_t row = 0; row < trial.parts * trial.rows; ++row) {
    const bool empty = random.uniform() < trial.empty_share;
    lse.push_back(empty ? -INFINITY : trial.mean_lse + 2 * random.normal());
    for (int64_t d = 0; d < trial.v_dim; ++d) out.push_back(empty ? 0 : random.normal());
  }
  return {{trial.dtype, {trial.parts, trial.rows, trial.v_dim}, out},
          {DType::f32, {trial.parts, trial.rows}, lse}};
}

bool fits_base_2(const Output& parts, const Output& merged) {
  std::vector<double> lse = parts.lse.values();
  for (double& value : lse) value *= std::numbers::ln2;
  const Expected expected = expect_merge(parts.out, {DType::f64, parts.lse.shape(), lse});
  const std::vector<double> out = merged.out.values();
  return compare(expected, out, {}).within_bound() &&
         !compare(expect_merge(parts.out, parts.lse), out, {}).within_bound();
}

}  // namespace

std::vector<MergeTrial> design_merges(const Scope& scope) {
  std::vector<MergeTrial> trials;
  for (const auto& [parts, rows] : {std::pair{2, 1}, {1, 3}, {3, 7}, {8, 130}, {33, 5}, {70, 2}}) {
    for (const auto& [mean_lse, empty_share] :
         {std::pair{0.0, 0.0}, {0, 1}, {0, 0.5}, {3e4, 0}, {-3e4, 0.3}}) {
      Trial base = scope.base(std::ssize(trials));
      scope.pin(base);
      trials.push_back({base.layer.dtype, parts, rows, base.layer.v_dim, mean_lse, empty_share,
                        base.seed, scope.conventions});
    }
    if (scope.quick()) break;
  }
  return trials;
}

std::string describe(const MergeTrial& trial) {
  return fmt::format("a merge of {} of {}, dim {}, {}; lse near {:g}, {:.0f}% of the parts empty",
                     counted(trial.parts, "part"), counted(trial.rows, "row"), trial.v_dim,
                     name_of(trial.dtype), trial.mean_lse, 100 * trial.empty_share);
}

Judgement attempt(Subject& subject, const MergeTrial& trial) {
  return catching([&] {
    const Output parts = make_parts(trial);
    const Conventions& conventions = trial.conventions;
    std::vector<double> own_lse = parts.lse.values();
    for (double& lse : own_lse) lse = conventions.own_lse(lse);
    const Output merged = subject.merge({parts.out, {DType::f32, parts.lse.shape(), own_lse}});
    Judgement judgement = judge(
        [&](Tolerance) { return in_own_form(expect_merge(parts.out, parts.lse), conventions); },
        merged);
    if (!judgement.worst) return judgement;
    const int64_t row = judgement.worst->token;
    std::vector<double> row_lse;
    for (int64_t part = 0; part < std::min<int64_t>(trial.parts, 8); ++part) {
      row_lse.push_back(parts.lse.rows(part, 1).values()[row]);
    }
    const bool base_2 = conventions.has_usual_lse() && fits_base_2(parts, merged);
    judgement.message =
        fmt::format("row {}, whose parts have lse {:.4g}{}: {}{}", row, fmt::join(row_lse, ", "),
                    trial.parts > 8 ? " and more" : "", judgement.message,
                    base_2 ? ": merge takes lse to be in base 2, not the natural log" : "");
    return judgement;
  });
}

}  // namespace attnlab::conformance

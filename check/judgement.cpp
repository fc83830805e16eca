#include "check/judgement.h"

#include <array>
#include <cmath>

#include "core/support/error.h"

namespace attnlab::conformance {

const char* name_of(Verdict verdict) {
  return std::array{"pass", "imprecise", "wrong", "skipped"}[static_cast<size_t>(verdict)];
}

Judgement judge(const std::function<Expected(Tolerance)>& expect_with, const Output& output) {
  const std::vector<double> out = output.out.values();
  const std::vector<double> lse = output.lse.values();
  const Discrepancy strict = compare(expect_with(Tolerance::strict), out, lse);
  if (strict.within_bound()) return {.error_ratio = strict.ratio};
  Expected widest = expect_with(Tolerance::lenient);
  if (size_of(output.lse.dtype()) < size_of(DType::f32)) {
    for (size_t row = 0; row < lse.size(); ++row) {
      widest.lse_bound[row] += unit_roundoff(output.lse.dtype()) * std::abs(widest.lse[row]);
    }
  }
  const Discrepancy lenient = compare(widest, out, lse);
  if (lenient.within_bound()) return {Verdict::imprecise, strict.describe(), strict.ratio, strict};
  return {Verdict::wrong, lenient.describe(), strict.ratio, lenient};
}

Judgement catching(const std::function<Judgement()>& attempt) try {
  return attempt();
} catch (const ChildHung& error) {
  return {.verdict = Verdict::wrong, .message = error.what(), .hung = true};
} catch (const std::exception&) {
  const auto [blame, reason] = current_failure();
  if (blame == Blame::input) throw;
  return {blame == Blame::kernel ? Verdict::wrong : Verdict::skipped, reason};
}

}  // namespace attnlab::conformance

#include "check/judgement.h"

#include <array>
#include <cmath>

#include "core/support/error.h"

namespace attnlab::conformance {

const char* name_of(Verdict verdict) {
  return std::array{"pass", "imprecise", "wrong", "skipped"}[static_cast<size_t>(verdict)];
}

bool Judgement::is_refusal() const {
  return verdict == Verdict::skipped && !undecided && message != out_of_memory;
}

Severity Judgement::severity() const {
  if (!worst) return verdict == Verdict::wrong ? Severity::broke_rule : Severity::slight;
  if (!std::isfinite(worst->actual)) return Severity::not_finite;
  return worst->size < 0.1 ? Severity::slight : Severity::gross;
}

bool is_same_fault(const Judgement& first, const Judgement& later) {
  if (later.verdict != first.verdict || later.worst.has_value() != first.worst.has_value())
    return false;
  if (!first.traceback.empty()) return place_of_exception(later) == place_of_exception(first);
  if (!first.worst || !later.worst) {
    const auto opening = [](const std::string& text) {
      return text.substr(0, text.find_first_of(":0123456789"));
    };
    return opening(later.message) == opening(first.message);
  }
  if (first.severity() != Severity::slight) return later.severity() == first.severity();
  return later.severity() != Severity::not_finite && later.worst->size >= first.worst->size / 4;
}

std::string place_of_exception(const Judgement& judgement) {
  return judgement.message.substr(0, judgement.message.find(": "));
}

Expected in_own_form(Expected expected, const Conventions& conventions) {
  for (size_t row = 0; row < expected.lse_bound.size(); ++row) {
    const bool empty = std::isinf(expected.lse[row]);
    expected.lse_bound[row] = empty ? 0 : expected.lse_bound[row] / std::log(conventions.lse_base);
  }
  for (double& lse : expected.lse) lse = conventions.own_lse(lse);
  return expected;
}

Judgement judge(const std::function<Expected(Tolerance)>& expect_with, const Output& output) {
  const std::vector<double> out = output.out.values();
  const std::vector<double> lse = output.lse.values();
  Expected expected = expect_with(Tolerance::strict);
  const Discrepancy strict = compare(expected, out, lse);
  Judgement judgement{.error_ratio = strict.ratio, .exercised = {.lse = !lse.empty()}};
  const auto conclude = [&](Verdict verdict, const Discrepancy& place) {
    judgement.verdict = verdict;
    judgement.message = place.describe();
    judgement.worst = place;
  };
  if (!strict.within_bound()) {
    // lse alone may need the lenient bound, and out is then still held by the strict one.
    std::optional<Expected> for_out;
    if (compare(expected, out, {}).within_bound()) for_out = std::move(expected);
    expected = expect_with(Tolerance::lenient);
    if (size_of(output.lse.dtype()) < size_of(DType::f32)) {
      for (size_t row = 0; row < lse.size(); ++row) {
        if (std::isfinite(expected.lse[row]))
          expected.lse_bound[row] +=
              unit_roundoff(output.lse.dtype()) * std::abs(expected.lse[row]);
      }
    }
    const Discrepancy lenient = compare(expected, out, lse);
    if (!lenient.within_bound()) {
      conclude(Verdict::wrong, lenient);
      return judgement;
    }
    conclude(Verdict::imprecise, strict);
    if (for_out) expected = std::move(*for_out);
  }
  if (const std::optional<Discrepancy> unproven = find_unproven(expected, out)) {
    conclude(Verdict::skipped, *unproven);
    judgement.undecided = true;
    judgement.message +=
        ": rounding may move it by as much as its size, so this data cannot tell right from wrong";
  }
  return judgement;
}

Judgement catching(const std::function<Judgement()>& attempt) try {
  return attempt();
} catch (const ChildHung& error) {
  return {.verdict = Verdict::wrong, .message = error.what(), .hung = true};
} catch (const CodeRaised& error) {
  return {.verdict = Verdict::wrong, .message = error.what(), .traceback = error.traceback.what()};
} catch (const std::exception&) {
  const auto [blame, reason] = current_failure();
  if (blame == Blame::input) throw;
  return {blame == Blame::kernel ? Verdict::wrong : Verdict::skipped, reason};
}

}  // namespace attnlab::conformance

#include "check/check.h"

#include <algorithm>
#include <set>

#include "check/attempt.h"
#include "check/suite/suite.h"
#include "core/support/text.h"

namespace attnlab::conformance {
namespace {

/// Each hang costs a whole timeout, so after this many the remaining cases are skipped.
constexpr int most_hangs = 3;

/// Most cases use one dim. This picks the first common one that the subject does not refuse.
void find_usual_dim(Subject& subject, Scope& scope) {
  if (!scope.subject.attends || !scope.subject.head_dims.empty()) return;
  for (const int64_t dim : {64, 128, 96, 256, 32, 80, 16}) {
    Trial trial = scope.base(0);
    trial.layer.head_dim = trial.layer.v_dim = dim;
    trial.sequences = {{1, 1}};
    const std::optional<Trial> fitted = scope.fit(trial);
    if (!fitted || attempt(subject, *fitted).verdict == Verdict::skipped) continue;
    scope.usual_dim = dim;
    return;
  }
}

class Checker {
 public:
  Checker(Subject& subject, const CheckOptions& options)
      : subject_(subject), options_(options), seconds_left_(options.diagnosis_seconds) {
    report.subject = options.scope.subject.name;
    report.strict = options.strict;
  }

  void run(const SuiteEntry& entry, int64_t total) {
    if (options_.on_progress) options_.on_progress(std::ssize(report.results), total);
    const Deadline clock(0);
    CheckResult result{entry.group, entry.name(),
                       std::visit([&](const auto& test) { return summary_of(test); }, entry.test)};
    result.judgement =
        hangs_ < most_hangs
            ? std::visit([&](const auto& test) { return verdict_on(test); }, entry.test)
            : Judgement{Verdict::skipped, fmt::format("not run after {} hangs", most_hangs)};
    result.seconds = clock.elapsed();
    hangs_ += result.judgement.hung ? 1 : 0;
    if (result.judgement.fails(options_.strict)) explain(entry, result);
    report.results.push_back(std::move(result));
  }

  Report report;

 private:
  std::string summary_of(const MergeTrial& trial) const { return describe(trial); }

  template <class Test>
  std::string summary_of(const Test& test) const {
    return describe(test) + (options_.scope.subject.paged ? "; " + describe(test.run) : "");
  }

  Judgement verdict_on(const Script& script) {
    return catching([&] { return subject_.play(script); });
  }

  template <class Test>
  Judgement verdict_on(const Test& test) {
    return attempt(subject_, test);
  }

  /// One fault fails many cases. So only a group's first failure is shrunk, and it is shown only if
  /// its diagnosis differs from those shown before.
  void explain(const SuiteEntry& entry, CheckResult& result) {
    const bool first = kinds_.empty();
    if ((seconds_left_ <= 0 && !first) ||
        !groups_.emplace(entry.group, result.judgement.verdict).second)
      return;
    const Deadline deadline(seconds_left_ / 2);
    Diagnosis diagnosis{result.judgement.message, result.description + "\n", entry.group};
    if (const auto* trial = std::get_if<Trial>(&entry.test)) {
      diagnosis = diagnose(subject_, options_.scope, *trial, result.judgement, deadline);
      attend_fails_ = true;
    } else if (const auto* script = std::get_if<Script>(&entry.test)) {
      if (attend_fails_) return;  // the same fault would fail the scripts too
      diagnosis = diagnose(subject_, *script, result.judgement, deadline);
    }
    seconds_left_ -= deadline.elapsed();
    if (kinds_.insert(diagnosis.kind).second) result.diagnosis = std::move(diagnosis);
  }

  Subject& subject_;
  const CheckOptions& options_;
  double seconds_left_;
  int hangs_ = 0;
  bool attend_fails_ = false;
  std::set<std::pair<std::string, Verdict>> groups_;
  std::set<std::string> kinds_;
};

}  // namespace

Report check(Subject& subject, CheckOptions options) {
  validate(options.scope);
  find_usual_dim(subject, options.scope);
  Checker checker(subject, options);
  if (options.fuzz_seconds) {
    const Deadline deadline(*options.fuzz_seconds);
    for (int64_t number = 1; !deadline.passed() && checker.report.failures() == 0; ++number) {
      // The suite's own random problems have the indices from 0 up.
      std::optional<Trial> trial = random_trial(options.scope, -number);
      if (!trial) continue;
      trial->unusual_values = number % 2 == 0;
      checker.run({"fuzz", number, *trial}, 0);
    }
  } else {
    const std::vector<SuiteEntry> suite = select_entries(make_suite(options.scope), options.only);
    for (const SuiteEntry& entry : suite) {
      checker.run(entry, std::ssize(suite));
      if (options.stop_at_failure && checker.report.failures() > 0) break;
    }
  }
  const Abilities& abilities = options.scope.subject;
  if (const Features lacking = known_features() & ~abilities.features;
      lacking != 0 && abilities.attends) {
    checker.report.notes.push_back("not declared, so not checked: " +
                                   join(feature_names(lacking), ", "));
  }
  Trial pinned = options.scope.base(0);
  if (options.scope.pin) options.scope.pin(pinned);
  if (pinned.layer.spec.window >= abilities.max_len) {
    checker.report.notes.emplace_back(
        "the window was not checked: max_len keeps every sequence within it");
  }
  return std::move(checker.report);
}

}  // namespace attnlab::conformance

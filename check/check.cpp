#include "check/check.h"

#include <algorithm>
#include <set>

#include "check/attempt.h"
#include "check/explain.h"
#include "check/fuzzer.h"
#include "check/gaps.h"
#include "check/stand_in.h"
#include "core/support/random.h"
#include "core/support/text.h"

namespace attnlab::conformance {
namespace {

/// Each hang costs a whole timeout, so the check ends after this many.
constexpr int most_hangs = 3;
/// If so many cases raise at one line before any has run through, the rest would too.
constexpr size_t most_opening_exceptions = 5;

/// Null for a merge.
Contract* contract_of(SuiteEntry& entry) {
  if (auto* trial = std::get_if<Trial>(&entry.test)) return &trial->run.contract;
  auto* script = std::get_if<Script>(&entry.test);
  return script != nullptr ? &script->run.contract : nullptr;
}

/// Runs entries until something stops it, and keeps the account of what was judged.
class CheckRun {
 public:
  CheckRun(const CheckOptions& options, JudgeEntry judge_entry)
      : options_(options), judge_entry_(std::move(judge_entry)), ledger_(options.scope) {
    report.subject = options.scope.subject.name;
    report.strict = options.strict;
  }

  /// Gives an entry to run in the place of a refused one. May be empty.
  std::function<std::optional<SuiteEntry>(const SuiteEntry&)> stand_in;

  void run_suite(const Suite& suite) {
    const std::vector<SuiteEntry> chosen = select_entries(suite.entries, options_.only);
    total_ = std::ssize(chosen);
    clock_ = Deadline(0);  // the time limit is for the cases, not for their design
    for (const SuiteEntry& entry : chosen) {
      if (!run(entry)) break;
    }
    const int64_t all = std::ssize(suite.entries) + suite.unselected;
    const bool whole = total_ == all;
    if (!whole)
      report.gaps.push_back(
          {"only", "only",
           fmt::format("only {} of the suite's {} cases were asked for", total_, all)});
    if (whole && done_ == total_) report.gaps = ledger_.of_design(suite);
    report.left_out = suite.left_out;
    if (whole && !report.left_out.empty()) {
      report.notes.push_back(fmt::format("the level leaves out {} to stay affordable, such as {}",
                                         counted(std::ssize(report.left_out), "combination"),
                                         report.left_out[0]));
    }
  }

  void fuzz(double seconds, Subject& subject) {
    const Deadline deadline(seconds);
    Fuzzer fuzzer(options_.scope);
    for (int64_t number = 1; !deadline.passed() && failed.empty(); ++number) {
      const std::optional<Trial> trial = fuzzer.draw(number);
      if (!trial) continue;
      if (!run({"fuzz", number, *trial})) break;
      if (const auto coverage = subject.coverage()) fuzzer.learn(*trial, coverage->reached());
    }
    report.gaps.push_back({"fuzz", "fuzz", "random problems ran in place of the suite"});
  }

  /// Runs `work`, and ends it quietly if the user interrupts.
  void interruptibly(const std::function<void()>& work) try {
    if (!report.interrupted) work();
  } catch (const std::exception&) {
    if (!was_interrupted()) throw;
  }

  Report finish() && {
    if (report.interrupted && stop_.name.empty())
      stop_ = {"interrupted", "the check was interrupted"};
    if (!stop_.name.empty() && (done_ < total_ || report.interrupted)) {
      const std::string rest =
          done_ < total_ ? fmt::format(", with {} of {} cases to go", total_ - done_, total_) : "";
      report.gaps.push_back({stop_.name, stop_.name, stop_.reason + rest});
    }
    std::ranges::move(ledger_.of_refusals(), std::back_inserter(report.gaps));
    if (options_.further_gaps && !options_.only_lists)
      std::ranges::move(options_.further_gaps(), std::back_inserter(report.gaps));
    add_undeclared();
    note_idle_pins();
    report.apply(options_.policy);
    return std::move(report);
  }

  double elapsed() const { return clock_.elapsed(); }

  Report report;
  std::vector<FailedEntry> failed;

 private:
  bool was_interrupted() {
    report.interrupted |= options_.is_interrupted && options_.is_interrupted();
    return report.interrupted;
  }

  /// False if the check is to end.
  bool run(SuiteEntry entry) {
    // By its number alone, so that it runs the same way when it is asked for by name.
    if (Contract* contract = contract_of(entry);
        contract != nullptr && options_.scope.subject.is_emulated)
      contract->one_processor = Random{entry.number, std::ssize(entry.group)}.below(3) == 0;
    if (elapsed() > options_.time_limit.value_or(INFINITY))
      stop_ = {"time_limit",
               fmt::format("the time limit of {:g} s passed", options_.time_limit.value_or(0))};
    if (!stop_.name.empty()) return false;
    interruptibly([&] {
      if (options_.on_progress)
        options_.on_progress({entry.name(), done_, total_, std::ssize(failed)});
      const bool refused = judge(entry, entry.name());
      std::optional<SuiteEntry> other = refused && stand_in ? stand_in(entry) : std::nullopt;
      if (other) judge(*other, entry.name() + "-instead");
      done_ += report.interrupted ? 0 : 1;
    });
    if (options_.stop_at_failure && !failed.empty())
      stop_ = {"stopped", "the check stopped at its first failure"};
    if (hangs_ >= most_hangs)
      stop_ = {"stopped", fmt::format("the check stopped after {} hangs", most_hangs)};
    if (always_raises()) {
      report.results.resize(1);
      failed.resize(1);
      stop_ = {"stopped", "the check stopped, since every case raises the same exception"};
    }
    return !report.interrupted;
  }

  /// True if the subject refused.
  bool judge(SuiteEntry& entry, const std::string& name) {
    const Deadline clock(0);
    CheckResult result{entry.group, name};
    if (options_.only_lists) {
      result.judgement.exercised = {.lse = true, .fork = true, .rollback = true};
    } else {
      judge_entry_(entry, result);
    }
    // The signal reaches a plugin's process too, and would be taken for its crash.
    if (was_interrupted()) return false;
    result.seconds = clock.elapsed();
    const Judgement& judgement = report.results.emplace_back(std::move(result)).judgement;
    ledger_.record(entry, judgement);
    hangs_ += judgement.hung ? 1 : 0;
    if (judgement.fails(options_.strict)) failed.push_back({report.results.size() - 1, entry});
    return judgement.is_refusal();
  }

  bool always_raises() const {
    const auto is_like_the_first = [&](const CheckResult& result) {
      return !result.judgement.traceback.empty() &&
             place_of_exception(result.judgement) ==
                 place_of_exception(report.results[0].judgement);
    };
    return report.results.size() == most_opening_exceptions &&
           std::ranges::all_of(report.results, is_like_the_first);
  }

  void note_idle_pins() {
    std::vector<std::string> idle;
    for (const Pin& pin : options_.scope.pins) {
      if (!options_.scope.reaches_subject(pin)) idle.push_back(pin.axis);
    }
    if (!idle.empty())
      report.notes.push_back("no effect on this kind of check: " + join(idle, ", "));
  }

  void add_undeclared() {
    const Abilities& subject = options_.scope.subject;
    Features missing = options_.named & ~subject.features;
    const bool lacks_lse = subject.gives_numbers && !options_.only_lists && !ledger_.saw_lse() &&
                           report.checked() > report.failures();
    if (lacks_lse &&
        (!options_.scope.conventions.has_usual_lse() || (options_.named & ATTNLAB_LSE) != 0)) {
      report.gaps.push_back({"lse", "lse", "it gave no lse to judge"});
    } else if (lacks_lse) {
      report.notes.emplace_back("it gave no lse, so none was checked");
    }
    missing &= ~Features{ATTNLAB_LSE};
    for (const std::string& name : feature_names(missing))
      report.gaps.push_back({name, name, "it was asked for, but the kernel does not declare it"});
    if (const Features lacking =
            subject.offered & ~subject.features & ~missing & ~Features{ATTNLAB_LSE};
        lacking != 0)
      report.notes.push_back("not declared, so not checked: " + describe_features(lacking));
  }

  const CheckOptions& options_;
  JudgeEntry judge_entry_;
  GapLedger ledger_;
  Deadline clock_{0};
  int64_t done_ = 0, total_ = 0;
  int hangs_ = 0;
  struct {
    std::string name, reason;
  } stop_;
};

void judge_on(Subject& subject, bool paged, const SuiteEntry& entry, CheckResult& result) {
  if (const auto* trial = std::get_if<Trial>(&entry.test)) {
    result.description = describe(*trial) + (paged ? "; " + describe(trial->run) : "");
    result.judgement = attempt(subject, *trial);
  } else if (const auto* script = std::get_if<Script>(&entry.test)) {
    result.description = describe(*script) + (paged ? "; " + describe(script->run) : "");
    result.judgement = catching([&] { return subject.play(*script); });
  } else {
    result.description = describe(std::get<MergeTrial>(entry.test));
    result.judgement = attempt(subject, std::get<MergeTrial>(entry.test));
  }
}

/// A real card may pick any configuration of an autotuned kernel, so the worst of them counts.
void judge_each_turn(Subject& subject, const CheckOptions& options, SuiteEntry& entry,
                     CheckResult& result) {
  const auto rank = [&](const Judgement& judgement) {
    return std::tuple(judgement.fails(options.strict), judgement.verdict, judgement.error_ratio);
  };
  const CheckResult blank = result;
  SuiteEntry next = entry;
  Contract* contract = contract_of(next);
  for (int turn = 0, turns = 1; turn < turns && !result.judgement.fails(options.strict); ++turn) {
    if (contract != nullptr) contract->turn = turn;
    CheckResult tried = blank;
    judge_on(subject, options.scope.subject.paged, next, tried);
    turns = std::max(turns, subject.turns());
    tried.choices = subject.choices();
    if (!tried.choices.empty()) tried.description += "; " + tried.choices;
    if (turn == 0 || rank(tried.judgement) > rank(result.judgement))
      result = std::move(tried), entry = next;
  }
}

void validate_limits(const CheckOptions& options) {
  if (options.time_limit && !(*options.time_limit > 0))
    throw BadInput("the time limit must be a positive number of seconds, got {}",
                   *options.time_limit);
}

}  // namespace

Report check(Subject& subject, CheckOptions options) {
  validate_limits(options);
  Scope& scope = options.scope;
  validate(scope);
  CheckRun run(options, [&](SuiteEntry& entry, CheckResult& result) {
    judge_each_turn(subject, options, entry, result);
  });
  StandIns stand_ins(subject, scope);
  std::set<std::string> stood_in;
  run.interruptibly([&] {
    scope.usual_dim = find_usual_dim(subject, scope);
    if (options.fuzz_seconds) return run.fuzz(*options.fuzz_seconds, subject);
    run.stand_in = [&](const SuiteEntry& entry) -> std::optional<SuiteEntry> {
      const auto* trial = std::get_if<Trial>(&entry.test);
      const std::optional<Trial> other =
          trial != nullptr ? stand_ins.for_refused(*trial) : std::nullopt;
      if (!other || !stood_in.insert(describe(*other) + describe(other->run)).second)
        return std::nullopt;
      return SuiteEntry{entry.group, entry.number, *other};
    };
    run.run_suite(*shared_suite(scope));
  });
  // Before the diagnosis, whose problems are not the suite's.
  run.interruptibly([&] { run.report.coverage = subject.coverage(); });
  if (run.report.coverage && run.report.coverage->reached() > 0)
    std::ranges::move(describe(*run.report.coverage), std::back_inserter(run.report.notes));
  // A time limit leaves the diagnosis what remains of it, and at least a tenth.
  const double limit = options.time_limit.value_or(INFINITY);
  const double seconds =
      std::min(options.diagnosis_seconds, std::max(limit - run.elapsed(), limit / 10));
  if (seconds > 0)
    run.interruptibly([&] { explain(subject, scope, run.failed, seconds, run.report); });
  show_worst_if_unexplained(run.failed, run.report);
  for (CheckResult& result : run.report.results) {
    if (result.diagnosis && !result.choices.empty())
      result.diagnosis->details += "autotuned: " + result.choices + "\n";
  }
  return std::move(run).finish();
}

Report check_entries(const Suite& suite, const CheckOptions& options,
                     const JudgeEntry& judge_entry) {
  validate_limits(options);
  CheckRun run(options, judge_entry);
  run.run_suite(suite);
  return std::move(run).finish();
}

}  // namespace attnlab::conformance

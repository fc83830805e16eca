#include <algorithm>

#include "check/diagnosis/diagnosis.h"
#include "core/support/text.h"

namespace attnlab::conformance {
namespace {

class ScriptShrinker {
 public:
  ScriptShrinker(Subject& subject, Script failing, Judgement failure, const Deadline& deadline)
      : script(std::move(failing)),
        judgement(std::move(failure)),
        first_(judgement),
        subject_(subject),
        deadline_(deadline) {}

  void run() {
    while (delete_runs() || simplify_each()) {
    }
  }

  Script script;
  Judgement judgement;

 private:
  template <class Change>
  bool adopt(const Change& change) {
    if (deadline_.passed()) return false;
    Script changed = script;
    change(changed.operations);
    Judgement again = catching([&] { return subject_.play(changed); });
    if (!is_same_fault(first_, again)) return false;
    script = std::move(changed);
    judgement = std::move(again);
    return true;
  }

  bool delete_runs() {
    bool changed = false;
    for (int64_t count = std::ssize(script.operations) / 2; count > 0; count /= 2) {
      for (int64_t end = std::ssize(script.operations); end >= count; end -= count) {
        changed |=
            adopt([&](auto& all) { all.erase(all.begin() + end - count, all.begin() + end); });
      }
    }
    return changed;
  }

  bool simplify_each() {
    bool changed = false;
    for (size_t i = 0; i < script.operations.size(); ++i) {
      if (script.operations[i].kind == Operation::Kind::same_step) {
        changed |= adopt([&](auto& all) { all[i].kind = Operation::Kind::step; });
      }
      if (script.operations[i].kind == Operation::Kind::fork) continue;
      for (int64_t less = script.operations[i].amount - 1; less > 0; less /= 2) {
        if (less < script.operations[i].amount)
          changed |= adopt([&](auto& all) { all[i].amount -= less; });
      }
    }
    return changed;
  }

  Judgement first_;
  Subject& subject_;
  const Deadline& deadline_;
};

/// What the smallest script passes without, by a clear margin: another order of rounding can tip a
/// result that lies at its bound.
std::string needs_of(Subject& subject, const Script& script, const Judgement& failure) {
  std::vector<std::string> needs;
  const auto try_without = [&](const char* need, const std::function<void(Script&)>& change) {
    Script changed = script;
    change(changed);
    const Judgement again = catching([&] { return subject.play(changed); });
    const bool clearly = !failure.worst || again.error_ratio <= failure.error_ratio / 2;
    if (again.verdict < failure.verdict && clearly) needs.emplace_back(need);
  };
  using Kind = Operation::Kind;
  const auto has = [&](Kind kind) {
    return std::ranges::count(script.operations, kind, &Operation::kind) > 0;
  };
  if (has(Kind::same_step)) {
    try_without("a batch", [](Script& changed) {
      for (Operation& each : changed.operations)
        each.kind = each.kind == Kind::same_step ? Kind::step : each.kind;
    });
  }
  for (const auto& [need, kind] : {std::pair{"a fork", Kind::fork},
                                   {"a release", Kind::release},
                                   {"a rollback", Kind::rollback}}) {
    const auto is_of_kind = [kind = kind](const Operation& each) { return each.kind == kind; };
    if (has(kind))
      try_without(need, [&](Script& changed) { std::erase_if(changed.operations, is_of_kind); });
  }
  const auto is_of_another = [&](const Operation& each) { return each.request != failure.request; };
  if (failure.worst && !has(Kind::fork) && std::ranges::any_of(script.operations, is_of_another)) {
    try_without("several requests, so one disturbs another",
                [&](Script& changed) { std::erase_if(changed.operations, is_of_another); });
  }
  if (script.run.contract.views != Views::dense)
    try_without("strided inputs",
                [](Script& changed) { changed.run.contract.views = Views::dense; });
  if (script.run.contract.one_processor)
    try_without("a single multiprocessor",
                [](Script& changed) { changed.run.contract.one_processor = false; });
  if (script.run.contract.padded)
    try_without("padded steps", [](Script& changed) { changed.run.contract.padded = false; });
  try_without("a caller that reuses its arrays, so the cache keeps them instead of copies",
              [](Script& changed) { changed.reuses_buffers = false; });
  return join(needs, "; ");
}

}  // namespace

Diagnosis diagnose(Subject& subject, const Script& script, const Judgement& failure,
                   const Deadline& deadline) {
  ScriptShrinker smallest(subject, script, failure, deadline);
  smallest.run();
  const bool is_cut_short = deadline.passed();
  const std::string needs = needs_of(subject, smallest.script, smallest.judgement);
  Diagnosis diagnosis{.summary = smallest.judgement.message, .kind = "steps need " + needs};
  if (!failure.traceback.empty()) diagnosis.kind = place_of_exception(failure);
  diagnosis.details =
      smallest.judgement.traceback + "smallest script: " + describe(smallest.script) + "\n";
  int number = 0;
  constexpr int most_listed = 60;
  for (const Operation& operation : smallest.script.operations) {
    if (++number <= most_listed)
      diagnosis.details += fmt::format("  {}. {}\n", number, describe(operation));
  }
  if (number > most_listed)
    diagnosis.details += fmt::format("  and {} more\n", number - most_listed);
  if (subject.abilities().paged) diagnosis.details += "run on: " + describe(script.run) + "\n";
  if (!needs.empty()) diagnosis.details += "it fails only with: " + needs + "\n";
  if (is_cut_short) diagnosis.details += cut_short;
  return diagnosis;
}

}  // namespace attnlab::conformance

#include <set>

#include "check/diagnosis/diagnosis.h"
#include "core/support/text.h"

namespace attnlab::conformance {
namespace {

class ScriptShrinker {
 public:
  ScriptShrinker(Subject& subject, Script failing, Judgement failure, const Deadline& deadline)
      : script(std::move(failing)),
        judgement(std::move(failure)),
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
    if (again.verdict != judgement.verdict) return false;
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

  Subject& subject_;
  const Deadline& deadline_;
};

/// What a smallest script's operations say about the fault.
std::string needs_of(const Script& script) {
  std::set<RequestId> requests;
  std::set<std::string> needs;
  for (const Operation& operation : script.operations) {
    requests.insert(operation.request);
    if (operation.kind == Operation::Kind::same_step) needs.insert("a batch");
    if (operation.kind == Operation::Kind::release) needs.insert("a release");
    if (operation.kind == Operation::Kind::fork) needs.insert("a fork");
    if (operation.kind == Operation::Kind::rollback) needs.insert("a rollback");
  }
  if (requests.size() > 1) needs.insert("several requests, so one disturbs another");
  return join(std::vector(needs.begin(), needs.end()), "; ");
}

}  // namespace

Diagnosis diagnose(Subject& subject, const Script& script, const Judgement& failure,
                   const Deadline& deadline) {
  ScriptShrinker smallest(subject, script, failure, deadline);
  smallest.run();
  const std::string needs = needs_of(smallest.script);
  Diagnosis diagnosis{.summary = smallest.judgement.message, .kind = "steps need " + needs};
  diagnosis.details = "smallest script: " + describe(smallest.script) + "\n";
  int number = 0;
  for (const Operation& operation : smallest.script.operations) {
    diagnosis.details += fmt::format("  {}. {}\n", ++number, describe(operation));
  }
  if (subject.abilities().paged) diagnosis.details += "run on: " + describe(script.run) + "\n";
  if (!needs.empty()) diagnosis.details += "it fails only with: " + needs + "\n";
  return diagnosis;
}

}  // namespace attnlab::conformance

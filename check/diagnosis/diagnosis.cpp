#include "check/diagnosis/diagnosis.h"

#include <algorithm>
#include <cmath>

#include "check/diagnosis/reading.h"
#include "core/support/text.h"

namespace attnlab::conformance {
namespace {

std::optional<Output> try_attend(Subject& subject, const Case& item, const RunOptions& run) {
  std::optional<Output> output;
  catching([&] { return output = subject.attend(item, run), Judgement{}; });
  return output;
}

/// The misreadings that predict what the subject does on a trial, where the right reading does not.
/// Absent if the trial says nothing: it passes, or cannot run.
std::optional<std::vector<std::string>> faults_that_fit(Subject& subject, const Trial& trial) {
  const Case item = make_case(trial);
  const std::optional<Output> output = try_attend(subject, item, trial.run);
  if (!output) return std::nullopt;
  const Judgement judgement = judge(item, *output);
  if (judgement.verdict != Verdict::wrong || !judgement.worst) return std::nullopt;

  const std::vector<int64_t> rows = sample_rows(item, judgement.worst->token);
  const Output sampled = select_rows(*output, rows);
  std::vector<std::string> faults;
  for (const Reading& reading : misreadings(item)) {
    const Expected expected = expect_rows(item, reading, rows, Tolerance::lenient);
    if (compare(expected, sampled.out.values(), sampled.lse.values()).within_bound()) {
      faults.push_back(reading.fault);
    }
  }
  return faults;
}

/// Many misreadings give the same output on the smallest case. So one is named only if it also
/// predicts the output of a larger case, as a probe and with random data, and of the first failure.
std::string known_misreading(Subject& subject, const Scope& scope, const Trial& first,
                             const Trial& smallest) {
  Trial roomy = smallest;
  for (Lengths& lengths : roomy.sequences)
    lengths = {lengths.q_len + 4, lengths.kv_len + 9, lengths.q_offset + 5};
  Trial with_data = roomy;
  with_data.scores = Scores::normal;
  with_data.values = Values::mixed;

  std::optional<std::vector<std::string>> common;
  for (const Trial& witness : {smallest, roomy, with_data, first}) {
    const std::optional<Trial> trial = scope.fit(tamed(witness));
    const auto faults = trial ? faults_that_fit(subject, *trial) : std::nullopt;
    if (!faults) continue;
    if (!common) common = faults;
    std::erase_if(
        *common, [&](const std::string& fault) { return std::ranges::count(*faults, fault) == 0; });
    if (common->empty()) break;
  }
  return common ? join(*common, ", or ") : "";
}

std::optional<MaskPair> applied_mask(Subject& subject, const Trial& trial,
                                     const Discrepancy& place) {
  Case item = make_case(trial);
  const RequestId request = place_of(item, place.token).request;
  return recover_mask(item, place, [&](const Probe& probe) -> std::optional<Tensor> {
    write_probe(item, request, probe);
    const std::optional<Output> output = try_attend(subject, item, trial.run);
    return output ? std::optional(output->out) : std::nullopt;
  });
}

std::string convention_missed(const Case& item, const Discrepancy& worst) {
  const QueryPlace place = place_of(item, worst.token);
  const MaskRow row =
      mask_row(item.layer.spec, place.position, item.sequences[place.request].kv_len);
  if (std::find(row.sees.begin(), row.sees.end(), true) != row.sees.end()) return "";
  return "a query that sees no key has output 0 and, without a sink logit, lse -inf";
}

}  // namespace

Diagnosis diagnose(Subject& subject, const Scope& scope, const Trial& trial,
                   const Judgement& failure, const Deadline& deadline) {
  Shrunk smallest = shrink(subject, scope, {trial, failure}, deadline);
  const std::optional<Discrepancy>& worst = smallest.judgement.worst;
  Diagnosis diagnosis{.summary = smallest.judgement.message,
                      .item = make_case(smallest.trial),
                      .run = smallest.trial.run};
  std::string cause;
  std::string drawing;
  if (worst && failure.verdict == Verdict::wrong) {
    cause = known_misreading(subject, scope, trial, smallest.trial);
    if (cause.empty()) cause = convention_missed(*diagnosis.item, *worst);
    if (const auto masks = applied_mask(subject, smallest.trial, *worst);
        masks && masks->differs()) {
      diagnosis.summary = masks->describe();
      drawing = masks->draw();
    }
  } else if (!worst) {
    // A stray write is noticed only in a poisoned cache, so poison is no cause of this fault.
    std::erase_if(smallest.needs,
                  [](const std::string& need) { return need.ends_with("may see"); });
  }
  if (const auto output =
          worst ? try_attend(subject, *diagnosis.item, diagnosis.run) : std::nullopt) {
    diagnosis.item->out = output->out;
    if (output->lse.elements() > 0) diagnosis.item->lse = output->lse;
  }
  if (!cause.empty()) diagnosis.summary += ": " + cause;

  diagnosis.details = drawing + "smallest case: " + describe(smallest.trial) + "\n";
  if (scope.subject.paged) diagnosis.details += "run on: " + describe(smallest.trial.run) + "\n";
  if (!smallest.needs.empty()) {
    diagnosis.details += "it fails only with: " + join(smallest.needs, "; ") + "\n";
  }
  diagnosis.kind = cause.empty() ? "needs " + join(smallest.needs, "; ") : cause;
  return diagnosis;
}

}  // namespace attnlab::conformance

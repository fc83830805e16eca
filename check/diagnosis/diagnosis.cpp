#include "check/diagnosis/diagnosis.h"

#include <algorithm>
#include <cmath>

#include "check/attempt.h"
#include "core/support/text.h"
#include "reference/visibility.h"

namespace attnlab::conformance {
namespace {

/// Some rows of a case on which the subject is wrong.
struct Witness {
  Case item;
  Reading right;
  std::vector<int64_t> rows;
  Output output;  ///< of those rows
  Expected expected;
};

/// Absent if the trial says nothing: it passes, or cannot run.
std::optional<Witness> witness_of(Subject& subject, const Scope& scope, const Trial& wanted) {
  const std::optional<Trial> trial = scope.fit(tamed(wanted));
  if (!trial) return std::nullopt;
  Witness witness{make_case(*trial)};
  witness.right = right_reading(*trial, witness.item);
  const std::optional<Output> output = try_attend(subject, witness.item, trial->run);
  if (!output) return std::nullopt;
  const Judgement judgement = judge_screened(witness.item, *output, witness.right);
  if (judgement.verdict != Verdict::wrong || !judgement.worst) return std::nullopt;
  witness.rows = sample_rows(witness.item, judgement.worst->token);
  witness.output = select_rows(*output, witness.rows);
  witness.expected = expect_rows(witness.item, witness.right, witness.rows, Tolerance::lenient);
  return witness;
}

Trial with_more_room(Trial trial) {
  for (Lengths& lengths : trial.sequences)
    lengths = {lengths.q_len + 4, lengths.kv_len + 9, lengths.q_offset + 5};
  return trial;
}

Trial with_real_scores(const Trial& trial) {
  return with_data(trial, Scores::focused, Values::mixed);
}

/// Many misreadings give the same output on the smallest case. So one is named only if it also
/// predicts the output of a larger case, as it is and with real scores, and of the first failure.
std::string known_misreading(Subject& subject, const Scope& scope, const Trial& first,
                             const Trial& smallest) {
  const Trial roomy = with_more_room(smallest);
  std::optional<std::vector<std::string>> common;
  for (const Trial& trial : {smallest, roomy, with_real_scores(roomy), first}) {
    const std::optional<Witness> witness = witness_of(subject, scope, trial);
    if (!witness) continue;
    std::vector<std::string> faults;
    for (const Reading& reading : misreadings(witness->item, witness->right)) {
      if (common && std::ranges::count(*common, reading.fault) == 0) continue;
      const Expected misread =
          expect_rows(witness->item, reading, witness->rows, Tolerance::lenient);
      if (predicts(misread, witness->expected, witness->output)) faults.push_back(reading.fault);
    }
    common = std::move(faults);
    if (common->empty()) break;
  }
  return common ? join(*common, ", or ") : "";
}

std::string channels_at_fault(Subject& subject, const Scope& scope, const Trial& smallest) {
  for (const Trial& trial : {with_more_room(smallest), smallest}) {
    if (const std::optional<Witness> witness = witness_of(subject, scope, with_real_scores(trial)))
      return wrong_channels(witness->expected, witness->output.out);
  }
  return "";
}

/// Only a mask that shows in both orders of the channels.
std::optional<MaskPair> applied_mask(Subject& subject, const Trial& trial,
                                     const Discrepancy& place) {
  Case item = make_case(trial);
  const RequestId request = place_of(item, place.token).request;
  const AskProbe ask = [&](const Probe& probe) -> std::optional<Tensor> {
    write_probe(item, request, probe);
    const std::optional<Output> output = try_attend(subject, item, trial.run);
    return output ? std::optional(output->out) : std::nullopt;
  };
  std::optional<MaskPair> masks = recover_mask(item, place, ask);
  if (!masks || !masks->differs()) return std::nullopt;
  // An extra key that misses the cap has no weight beside capped ones, though it was read.
  if (item.extra_indices && item.layer.spec.softcap) item.q = {item.q.dtype(), item.q.shape()};
  const std::optional<MaskPair> again = recover_mask(item, place, ask, true);
  return again && again->actual == masks->actual ? masks : std::nullopt;
}

std::string convention_missed(const Case& item, const Discrepancy& worst) {
  const QueryPlace place = place_of(item, worst.token);
  const CaseTokens tokens(item);
  const SequenceData data =
      sequence_data(item.layer, tokens, place.request, item.sequences[place.request].kv_len);
  if (!QueryView(item.layer, data, place.position, worst.head).keys().empty()) return "";
  const char* const rule =
      "a query that sees no key has output 0 and, without a sink logit, lse -inf";
  if (worst.channel || std::isnan(worst.actual) || !item.layer.sink_logits.empty()) return rule;
  return fmt::format("{} (declare empty_lse={} if that is meant)", rule,
                     static_cast<float>(worst.actual));
}

}  // namespace

Diagnosis diagnose(Subject& subject, const Scope& scope, const Trial& trial,
                   const Judgement& failure, const Deadline& deadline) {
  Shrunk smallest = shrink(subject, scope, {trial, failure}, deadline);
  const bool is_cut_short = deadline.passed();
  const std::optional<Discrepancy>& worst = smallest.judgement.worst;
  Diagnosis diagnosis{.summary = smallest.judgement.message,
                      .item = make_case(smallest.trial),
                      .run = smallest.trial.run};
  std::string cause;
  std::string drawing;
  if (worst && failure.verdict == Verdict::wrong) {
    cause = known_misreading(subject, scope, trial, smallest.trial);
    if (cause.empty()) cause = convention_missed(*diagnosis.item, *worst);
    if (cause.empty()) cause = channels_at_fault(subject, scope, smallest.trial);
    if (const auto masks = applied_mask(subject, smallest.trial, *worst)) {
      const std::string key = unlisted_or_unread(*diagnosis.item, *worst, *masks);
      diagnosis.summary = key.empty() ? masks->describe() : key;
      drawing = masks->draw();
      if (cause.empty() && smallest.trial.layer.kv_dtype.grouping)
        diagnosis.summary += "; or so it looks, because a scale is read from the wrong place";
    } else if (cause.empty()) {
      cause = lower_precision(subject, scope, trial, smallest.trial);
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

  const std::string& traceback = smallest.judgement.traceback;
  diagnosis.details = traceback + drawing + "smallest case: " + describe(smallest.trial) + "\n";
  if (scope.subject.paged) diagnosis.details += "run on: " + describe(smallest.trial.run) + "\n";
  if (!smallest.needs.empty()) {
    diagnosis.details += "it fails only with: " + join(smallest.needs, "; ") + "\n";
  }
  if (is_cut_short) diagnosis.details += cut_short;
  diagnosis.kind = !traceback.empty() ? place_of_exception(smallest.judgement)
                   : cause.empty()    ? "needs " + join(smallest.needs, "; ")
                                      : cause;
  return diagnosis;
}

}  // namespace attnlab::conformance

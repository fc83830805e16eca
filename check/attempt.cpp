#include "check/attempt.h"

#include <algorithm>
#include <numeric>

#include "check/screen.h"

namespace attnlab::conformance {
namespace {

bool same_bits(const Output& left, const Output& right) {
  return left.out == right.out && left.lse == right.lse;
}

Judgement compare_alone(Subject& subject, const Case& item, const RunOptions& run,
                        const Output& batched) {
  int64_t first_token = 0;
  for (RequestId request = 0; request < std::ssize(item.sequences); ++request) {
    std::vector<int64_t> tokens(item.sequences[request].q_len);
    std::iota(tokens.begin(), tokens.end(), first_token);
    first_token += std::ssize(tokens);
    if (tokens.empty()) continue;
    if (!same_bits(subject.attend(sequence_alone(item, request), run),
                   select_rows(batched, tokens))) {
      return {Verdict::wrong,
              fmt::format("request {} gives different bits when it runs alone, though "
                          "batch invariance was asked for",
                          request)};
    }
  }
  return {};
}

Judgement compare_twin(Subject& subject, const Case& item, const Reading& right, RunOptions run,
                       Twin twin, const Output& first) {
  if (twin == Twin::alone) return compare_alone(subject, item, run, first);
  if (twin == Twin::page_order) ++run.cache.seed;
  const Output second = subject.attend(item, run);
  if (same_bits(first, second)) return {};
  if (Judgement judgement = judge(item, second, right); judgement.fails(true)) return judgement;
  return {Verdict::imprecise, twin == Twin::repeat
                                  ? "a second run gives different bits"
                                  : "the same pages in another order give different bits"};
}

}  // namespace

Judgement judge_screened(const Case& item, const Output& output, const Reading& right) {
  const std::vector<int64_t> rows = rows_to_judge(item, output, right.conventions.has_usual_lse());
  const int64_t tokens = item.q.shape()[0];
  Judgement judgement = judge(item, output, right, rows);
  if (!judgement.undecided || std::ssize(rows) == tokens) return judgement;
  // That verdict goes by the share of rows that are not close, and half of these are the worst.
  return judge(item, output, right, diluted(rows, tokens));
}

Reading right_reading(const Trial& trial, const Case& item) {
  return {
      .layer = item.layer, .conventions = trial.conventions, .probe_mark = probe_mark_of(trial)};
}

std::optional<Output> try_attend(Subject& subject, const Case& item, const RunOptions& run) {
  std::optional<Output> output;
  catching([&] { return output = subject.attend(item, run), Judgement{}; });
  return output;
}

Judgement attempt(Subject& subject, const Trial& trial) {
  return catching([&] {
    const Case item = make_case(trial);
    return attempt(subject, item, right_reading(trial, item), trial.run, trial.twin);
  });
}

Judgement attempt(Subject& subject, const Case& item, const Reading& right, const RunOptions& run,
                  Twin twin) {
  return catching([&] {
    const Output output = subject.attend(item, run);
    Judgement judgement = subject.abilities().is_screen ? judge(item, output, right)
                                                        : judge_screened(item, output, right);
    if (twin == Twin::none || judgement.verdict >= Verdict::wrong) return judgement;
    Judgement second = compare_twin(subject, item, right, run, twin, output);
    second.error_ratio = std::max(second.error_ratio, judgement.error_ratio);
    second.exercised = judgement.exercised;
    return second.verdict > judgement.verdict ? second : judgement;
  });
}

Case sequence_alone(const Case& item, RequestId request) {
  int64_t token = 0;
  int64_t key = 0;
  for (RequestId earlier = 0; earlier < request; ++earlier) {
    token += item.sequences[earlier].q_len;
    key += item.sequences[earlier].kv_len;
  }
  const Lengths& lengths = item.sequences[request];
  Case alone{.layer = item.layer, .sequences = {lengths}, .q = item.q.rows(token, lengths.q_len)};
  for (const Side side : item.layer.stored_sides()) {
    alone.own(side) = item.own(side).rows(key, lengths.kv_len);
    if (!item.extra_indices) continue;
    const auto length = item.extra_lens.begin() + request;
    alone.extra_lens = {*length};
    alone.extra(side) =
        item.extra(side).rows(std::reduce(item.extra_lens.begin(), length), *length);
  }
  for (const QueryTerm& row : query_terms()) {
    const std::optional<Tensor>& tensor = item.*row.field;
    if (!tensor) continue;
    const Tensor own = row.form == TermForm::ranges ? tensor->rows(request, 1)
                                                    : tensor->rows(token, lengths.q_len);
    alone.*row.field = row.form == TermForm::by_key ? own.narrowed(lengths.kv_len) : own;
  }
  return alone;
}

}  // namespace attnlab::conformance

#include "check/suite/cache_script.h"

#include <algorithm>
#include <array>
#include <map>

#include "check/diagnosis/reading.h"
#include "check/suite/plain_cache.h"
#include "check/suite/trial.h"
#include "core/support/random.h"
#include "core/support/text.h"

namespace attnlab::conformance {
namespace {

using OperationKind = Operation::Kind;

bool appends(const Operation& operation) {
  return operation.kind == OperationKind::step || operation.kind == OperationKind::same_step;
}

struct DataKind {
  Scores scores;
  Values values;
  const char* remark;
};

DataKind kind_of(ScriptData data) {
  constexpr std::array<DataKind, 5> kinds{
      {{Scores::normal, Values::mixed, ""},
       {Scores::equal, Values::probe, ""},
       {Scores::high, Values::mixed, "; hugely positive scores"},
       {Scores::low, Values::mixed, "; hugely negative scores"},
       {Scores::normal, Values::huge, "; huge values"}}};
  return kinds.at(static_cast<size_t>(data));
}

/// Each request's tokens, as rows of one pool. They are drawn afresh for each token, so one that
/// was rolled back or released differs from the one that takes its place, and they do not depend on
/// the other requests, so deleting those changes no data. A probe's rows go by position.
class History final : public TokenSource {
 public:
  explicit History(const Script& script) : by_position_(script.data == ScriptData::probe) {
    const int64_t tokens = by_position_ ? script.room().length : pool_rows;
    const Trial trial{.layer = script.layer,
                      .sequences = {{tokens, tokens}},
                      .scores = kind_of(script.data).scores,
                      .values = kind_of(script.data).values,
                      .seed = script.seed,
                      .conventions = script.conventions};
    pool_ = make_case(trial);
    reading = {.layer = script.layer,
               .conventions = script.conventions,
               .probe_mark = probe_mark_of(trial)};
  }

  const std::byte* query(RequestId id, int64_t at) const override {
    return pool_.q.row(row(id, at, 0));
  }
  const std::byte* key(RequestId id, int64_t at) const override {
    return pool_.k.row(row(id, at, 1));
  }
  const std::byte* value(RequestId id, int64_t at) const override {
    return pool_.v.row(row(id, at, 2));
  }

  void extend(RequestId request, int64_t tokens) {
    for (int64_t i = 0; i < tokens; ++i)
      draws[request].push_back(Random{request, drawn_[request]++}.bits());
  }

  std::map<RequestId, std::vector<std::uint64_t>> draws;  ///< of the live requests' tokens
  Reading reading;

 private:
  static constexpr int64_t pool_rows = 256;

  int64_t row(RequestId id, int64_t at, int role) const {
    return by_position_ ? at : static_cast<int64_t>((draws.at(id)[at] >> 16 * role) % pool_rows);
  }

  Case pool_;
  bool by_position_;
  std::map<RequestId, int64_t> drawn_;
};

class Player {
 public:
  Player(const Script& script, CacheUnderTest& cache)
      : script_(script), cache_(cache), history_(script), plain_(script.layer) {}

  Judgement play() {
    const std::vector<Operation>& operations = script_.operations;
    for (auto next = operations.begin(); next != operations.end() && !result_.fails(false);) {
      if (!appends(*next)) {
        manage(*next++);
        continue;
      }
      std::vector<Work> batch;
      do {
        batch.push_back({next->request, next->amount, plain_.length(next->request), next->amount});
        ++next;
      } while (next != operations.end() && next->kind == OperationKind::same_step &&
               std::ranges::count(batch, next->request, &Work::request) == 0);
      step(batch);
    }
    if (!refusal_.empty() && !result_.fails(false))
      result_ = {script_.capacity ? Verdict::wrong : Verdict::skipped, refusal_};
    result_.exercised = exercised_;
    return result_;
  }

 private:
  void manage(const Operation& operation) try {
    const auto [kind, request, amount] = operation;
    if (!history_.draws.contains(request)) return;
    if (kind == OperationKind::release) {
      cache_.release(request);
      plain_.release(request);
      history_.draws.erase(request);
    } else if (kind == OperationKind::fork && !history_.draws.contains(amount)) {
      note_live_requests(std::ssize(history_.draws) + 1);
      cache_.fork(request, amount);
      exercised_.fork = true;
      plain_.fork(request, amount);
      history_.draws[amount] = history_.draws[request];
    } else if (kind == OperationKind::rollback && amount < plain_.length(request)) {
      cache_.rollback(request, amount);
      exercised_.rollback = true;
      plain_.rollback(request, amount);
      history_.draws[request].resize(plain_.length(request));
    }
  } catch (const CacheFull& refusal) {  // a cache may refuse any fork or rollback
    exercised_.refusal = refusal.what();
  }

  void step(const std::vector<Work>& batch) {
    for (const Work& work : batch) history_.extend(work.request, work.append);
    note_live_requests(std::ssize(history_.draws));
    Output output;
    try {
      output = cache_.step(batch, history_);
    } catch (const CacheFull& refusal) {
      for (const Work& work : batch) {
        history_.draws[work.request].resize(work.q_offset);
        if (work.q_offset == 0) history_.draws.erase(work.request);
      }
      if (!overfilled_)
        refusal_ = fmt::format("it refused a step{}: {}",
                               script_.capacity ? " within its capacity" : "", refusal.what());
      return;
    }
    int64_t first_row = 0;
    for (const Work& work : batch) {
      plain_.run(std::vector<Work>{{work.request, work.append}}, history_);
      judge_rows(work, output, first_row);
      first_row += work.q_len;
    }
  }

  /// To save time, a long chunk is judged at its two ends and at rows between them: every seventh,
  /// or fewer if they are costly.
  void judge_rows(const Work& work, const Output& output, int64_t first_row) {
    const Layer& layer = script_.layer;
    const int64_t row_cost =
        layer.q_heads * (work.q_offset + work.q_len) * (layer.head_dim + layer.v_dim + 64);
    const int64_t affordable = std::max<int64_t>(2, (1 << 23) / std::max<int64_t>(row_cost, 1));
    const int64_t end_rows = std::min<int64_t>(20, affordable);
    const int64_t stride = std::max<int64_t>(7, work.q_len / affordable | 1);
    std::vector<int64_t> rows;
    std::vector<int64_t> positions;
    for (int64_t index = 0; index < work.q_len; ++index) {
      if (index >= end_rows && index < work.q_len - end_rows && index % stride != 0) continue;
      rows.push_back(first_row + index);
      positions.push_back(work.q_offset + index);
    }
    const SequenceData data = plain_.data(work.request, history_);
    const auto expect_with = [&](Tolerance tolerance) {
      return expect_sequence(history_.reading, data, positions, tolerance);
    };
    Judgement judgement = judge(expect_with, select_rows(output, rows));
    const double ratio = std::max(judgement.error_ratio, result_.error_ratio);
    exercised_.lse = exercised_.lse || judgement.exercised.lse;
    const bool is_worse =
        judgement.verdict > result_.verdict || judgement.verdict == Verdict::wrong;
    if (judgement.worst && is_worse && result_.verdict != Verdict::wrong) {
      judgement.request = work.request;
      judgement.message = fmt::format(
          "request {}, query {}: {}{}", name_of_request(work.request),
          positions[judgement.worst->token], judgement.message,
          overfilled_ ? ": given more live requests than it holds, it must refuse or be right"
                      : "");
      result_ = judgement;
    }
    result_.error_ratio = ratio;
  }

  void note_live_requests(int64_t count) {
    overfilled_ = overfilled_ || (script_.capacity && count > *script_.capacity);
  }

  const Script& script_;
  CacheUnderTest& cache_;
  History history_;
  PlainCache plain_;
  Judgement result_;
  bool overfilled_ = false;
  std::string refusal_;
  Exercised exercised_;
};

}  // namespace

// The cache may refuse any fork or rollback, so this counts the longer outcome of each.
Capacity Script::room() const {
  std::map<RequestId, int64_t> lengths;
  int64_t longest = 1;
  for (const auto& [kind, request, amount] : operations) {
    int64_t& length = lengths[request];
    if (kind == OperationKind::release) length = 0;
    if (kind == OperationKind::fork) lengths[amount] = std::max(lengths[amount], length);
    if (appends({kind})) length += amount;
    longest = std::max(longest, length);
  }
  return {capacity.value_or(std::ssize(lengths)), longest, run.chunk};
}

std::string name_of_request(RequestId request) {
  const std::string letter(1, static_cast<char>('A' + request % 26));
  return request < 26 ? letter : letter + std::to_string(request / 26);
}

Judgement play_script(const Script& script, CacheUnderTest& cache) {
  return catching([&] { return Player(script, cache).play(); });
}

std::string describe(const Operation& operation) {
  const std::string request = name_of_request(operation.request);
  const std::string tokens = counted(operation.amount, "token");
  switch (operation.kind) {
    case OperationKind::step:
      return fmt::format("{} takes {}", request, tokens);
    case OperationKind::same_step:
      return fmt::format("{} takes {}, in the same step", request, tokens);
    case OperationKind::release:
      return fmt::format("{} is released", request);
    case OperationKind::fork:
      return fmt::format("{} is forked into {}", request, name_of_request(operation.amount));
    default:
      return fmt::format("{} is rolled back by {}", request, tokens);
  }
}

std::string describe(const Script& script) {
  return fmt::format("{}; {}{}{}{}", counted(std::ssize(script.operations), "operation"),
                     describe(script.layer), kind_of(script.data).remark,
                     describe_options(script.run.contract),
                     script.capacity ? "; room for " + counted(*script.capacity, "request") : "");
}

}  // namespace attnlab::conformance

#include "check/suite/cache_script.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "check/diagnosis/reading.h"
#include "check/suite/plain_cache.h"
#include "check/suite/probe.h"
#include "check/suite/trial.h"
#include "core/support/text.h"

namespace attnlab::conformance {
namespace {

using OperationKind = Operation::Kind;

char letter_of(RequestId request) { return static_cast<char>('A' + request % 26); }

bool appends(const Operation& operation) {
  return operation.kind == OperationKind::step || operation.kind == OperationKind::same_step;
}

/// Each request's tokens, as rows of one pool. No row is used twice, so a token that was rolled
/// back or released differs from the one that takes its place. A probe's rows go by position.
class History final : public TokenSource {
 public:
  explicit History(const Script& script) : by_position_(script.probe) {
    const int64_t tokens = script.room().length;
    pool_ = make_case({.layer = script.layer,
                       .sequences = {{tokens, tokens}},
                       .values = script.probe ? Values::probe : Values::mixed,
                       .seed = script.seed});
  }

  const std::byte* query(RequestId id, int64_t at) const override {
    return pool_.q.row(rows.at(id)[at]);
  }
  const std::byte* key(RequestId id, int64_t at) const override {
    return pool_.k.row(rows.at(id)[at]);
  }
  const std::byte* value(RequestId id, int64_t at) const override {
    return pool_.v.row(rows.at(id)[at]);
  }

  void extend(RequestId request, int64_t tokens) {
    std::vector<int64_t>& own = rows[request];
    for (int64_t i = 0; i < tokens; ++i)
      own.push_back(by_position_ ? std::ssize(own) : next_row_++);
  }

  std::map<RequestId, std::vector<int64_t>> rows;  ///< of the live requests

 private:
  Case pool_;
  bool by_position_;
  int64_t next_row_ = 0;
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
    if (refusal_.empty() || result_.fails(false)) return result_;
    return {script_.capacity ? Verdict::wrong : Verdict::skipped, refusal_};
  }

 private:
  void manage(const Operation& operation) try {
    const auto [kind, request, amount] = operation;
    if (!history_.rows.contains(request)) return;
    if (kind == OperationKind::release) {
      cache_.release(request);
      plain_.release(request);
      history_.rows.erase(request);
    } else if (kind == OperationKind::fork && !history_.rows.contains(amount)) {
      note_live_requests(std::ssize(history_.rows) + 1);
      cache_.fork(request, amount);
      plain_.fork(request, amount);
      history_.rows[amount] = history_.rows[request];
    } else if (kind == OperationKind::rollback && amount < plain_.length(request)) {
      cache_.rollback(request, amount);
      plain_.rollback(request, amount);
      history_.rows[request].resize(plain_.length(request));
    }
  } catch (const CacheFull&) {  // a cache may refuse any fork or rollback
  }

  void step(const std::vector<Work>& batch) {
    const auto before = history_.rows;
    for (const Work& work : batch) history_.extend(work.request, work.append);
    note_live_requests(std::ssize(history_.rows));
    Output output;
    try {
      output = cache_.step(batch, history_);
    } catch (const CacheFull& refusal) {
      history_.rows = before;
      if (!overfilled_)
        refusal_ = fmt::format("it refused a step{}: {}",
                               script_.capacity ? " within its capacity" : "", refusal.what());
      return;
    }
    int64_t first_row = 0;
    for (const Work& work : batch) {
      plain_.run(std::vector<Work>{{work.request, work.append}}, history_);
      // To save time, only the two ends of a long chunk are judged.
      constexpr int64_t most = 48;
      judge_rows(work, output, first_row, 0, std::min(most, work.q_len));
      const int64_t tail = std::max(most, work.q_len - most);
      if (tail < work.q_len) judge_rows(work, output, first_row, tail, work.q_len);
      first_row += work.q_len;
    }
  }

  void judge_rows(const Work& work, const Output& output, int64_t first_row, int64_t begin,
                  int64_t end) {
    std::vector<int64_t> rows(end - begin);
    std::vector<int64_t> positions(end - begin);
    std::iota(rows.begin(), rows.end(), first_row + begin);
    std::iota(positions.begin(), positions.end(), work.q_offset + begin);
    const auto expect_with = [&](Tolerance tolerance) {
      const std::vector<Work> queries{{work.request, 0, positions[0], end - begin}};
      Expected expected = plain_.run(queries, history_, tolerance)[0];
      if (script_.probe)
        tighten_for_probe(expected, script_.layer, {plain_.length(work.request)}, positions);
      return expected;
    };
    Judgement judgement = judge(expect_with, select_rows(output, rows));
    const double ratio = std::max(judgement.error_ratio, result_.error_ratio);
    if (judgement.worst && judgement.verdict > result_.verdict) {
      judgement.message = fmt::format(
          "request {}, query {}: {}{}", letter_of(work.request), positions[judgement.worst->token],
          judgement.message,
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
};

}  // namespace

Capacity Script::room() const {
  std::set<RequestId> requests;
  int64_t tokens = 0;
  for (const Operation& operation : operations) {
    requests.insert(operation.kind == OperationKind::fork ? operation.amount : operation.request);
    if (appends(operation)) tokens += operation.amount;
  }
  return {capacity.value_or(std::ssize(requests)), tokens, run.chunk};
}

Judgement play_script(const Script& script, CacheUnderTest& cache) {
  return catching([&] { return Player(script, cache).play(); });
}

std::string describe(const Operation& operation) {
  const char request = letter_of(operation.request);
  const std::string tokens = counted(operation.amount, "token");
  switch (operation.kind) {
    case OperationKind::step:
      return fmt::format("{} takes {}", request, tokens);
    case OperationKind::same_step:
      return fmt::format("{} takes {}, in the same step", request, tokens);
    case OperationKind::release:
      return fmt::format("{} is released", request);
    case OperationKind::fork:
      return fmt::format("{} is forked into {}", request, letter_of(operation.amount));
    default:
      return fmt::format("{} is rolled back by {}", request, tokens);
  }
}

std::string describe(const Script& script) {
  return fmt::format("{}; {}{}", counted(std::ssize(script.operations), "operation"),
                     describe(script.layer),
                     script.capacity ? "; room for " + counted(*script.capacity, "request") : "");
}

}  // namespace attnlab::conformance

#include "check/suite/script_writer.h"

#include <algorithm>

namespace attnlab::conformance {

void ScriptWriter::write_at_random(int64_t requests, int64_t turns, int64_t edge) {
  for (int64_t turn = 0; turn < requests + turns; ++turn) {
    const RequestId request = turn < requests ? turn : random_.below(requests);
    const RequestId other = random_.below(requests);
    const int64_t dice = lengths_.contains(request) ? random_.below(12) : 11;
    if (dice == 0) {
      release(request);
    } else if (dice <= 2 && subject_.forks && other != request) {
      if (lengths_.contains(other) && dice == 1) release(other);
      fork(request, other);
    } else if (dice <= 4 && subject_.rolls_back && lengths_[request] > 1) {
      roll_back(request, 1 + random_.below(3));
    } else {
      step(Operation::Kind::step, request, tokens_near(edge, request));
      if (subject_.batches && other != request && dice % 2 == 0)
        step(Operation::Kind::same_step, other, tokens_near(edge, other));
    }
  }
  for (const auto& live : std::map(lengths_))
    step(Operation::Kind::step, live.first, tokens_near(edge, live.first));
}

void ScriptWriter::write_serving(int64_t requests, int64_t prompt, int64_t forks) {
  for (RequestId request = 0; request < requests; ++request)
    step(Operation::Kind::step, request, prompt + (forks == 1 ? request % 3 - 1 : 0));
  for (const bool forks_go_on : {false, true}) {
    for (RequestId copy = requests; copy < requests + forks; ++copy) fork(0, copy);
    if (forks_go_on) step_all(1), step_all(2);
    for (RequestId copy = requests; copy < requests + forks; ++copy) release(copy);
    step_all(1);
  }
  if (subject_.rolls_back) {
    step_all(4);
    for (RequestId request = 0; request < requests; ++request) roll_back(request, 1 + request % 3);
  }
  for (RequestId request = 1; request < requests; request += 2) release(request);
  for (RequestId request = 1; request < requests; request += 2)
    step(Operation::Kind::step, request, 1 + prompt / 3);
  step_all(1);
}

void ScriptWriter::write_laps(int64_t window, int64_t laps) {
  const int64_t room = script_.capacity.value_or(3);
  if (room > 1) step(Operation::Kind::step, 1, 1 + window / 16);
  for (int64_t lap = 1; lap <= laps; ++lap) {
    const int64_t length = lengths_.contains(0) ? lengths_[0] - rolled_back_[0] : 0;
    // The first lap ends among decodes, and the second inside a chunk.
    for (int64_t left = lap * window - length + (lap == 1 ? -2 : 9); left > 0;) {
      const int64_t chunk = std::min({left, 1 + window * 2 / 5, int64_t{512}});
      step(Operation::Kind::step, 0, chunk);
      left -= chunk;
    }
    for (const int64_t tokens : {1, 1, 1, 1, 5}) step_all(tokens);
    if (subject_.rolls_back) roll_back(0, 2), step_all(1);
    if (subject_.forks && room > 2) fork(0, 2), step_all(1), release(2);
  }
  if (laps > 1 && room > 1) step(Operation::Kind::step, 1, window + 3), step_all(1);
}

void ScriptWriter::write_deep_rollbacks() {
  step(Operation::Kind::step, 0, 150);
  for (const int64_t draft : {4, 5, 8, 9, 17, 33, 70}) {
    step(Operation::Kind::step, 0, draft + 1);
    roll_back(0, draft);
    step(Operation::Kind::step, 0, 1);
  }
}

void ScriptWriter::write_creep(int64_t length) {
  for (int64_t kept = 0; kept < length; kept += 3) {
    step(Operation::Kind::step, 0, subject_.rolls_back ? 6 : 3);
    if (subject_.rolls_back) roll_back(0, 3);
  }
}

void ScriptWriter::write_long_request(int64_t prompt) {
  step(Operation::Kind::step, 0, prompt);
  for (const int64_t tokens : {1, 1, 5}) step_all(tokens);
}

void ScriptWriter::add(Operation::Kind kind, RequestId request, int64_t amount) {
  script_.operations.push_back({kind, request, amount});
}

void ScriptWriter::release(RequestId request) {
  add(Operation::Kind::release, request, 0);
  lengths_.erase(request);
}

void ScriptWriter::fork(RequestId source, RequestId copy) {
  add(Operation::Kind::fork, source, copy);
  lengths_.try_emplace(copy, lengths_[source]);
}

void ScriptWriter::roll_back(RequestId request, int64_t tokens) {
  if (lengths_[request] > 1)
    add(Operation::Kind::rollback, request, std::min(tokens, lengths_[request] - 1));
  rolled_back_[request] += tokens;
}

int64_t ScriptWriter::tokens_near(int64_t edge, RequestId request) {
  const int64_t kept = lengths_.contains(request) ? lengths_[request] - rolled_back_[request] : 0;
  const int64_t length = std::max<int64_t>(kept, 0);
  if (!lengths_.contains(request)) rolled_back_.erase(request);
  const int64_t to_edge = edge - length % edge + random_.below(4) - 2;
  const bool wide = edge > 64;  // such chunks are slow, so each request gets only one
  const int64_t choice = wide && length == 0 ? 2 : random_.below(wide ? 2 : 4);
  return choice == 0 ? 1 : choice == 1 ? 1 + random_.below(5) : choice == 2 ? to_edge : edge + 2;
}

void ScriptWriter::step(Operation::Kind kind, RequestId request, int64_t tokens) {
  const int64_t length = lengths_.contains(request) ? lengths_[request] : 0;
  tokens = std::min(std::max<int64_t>(tokens, 1), subject_.max_len - length);
  for (; tokens > 0; kind = Operation::Kind::step) {
    const int64_t chunk = std::min(tokens, script_.run.chunk);
    add(kind, request, chunk);
    lengths_[request] += chunk;
    tokens -= chunk;
  }
}

void ScriptWriter::step_all(int64_t tokens) {
  Operation::Kind kind = Operation::Kind::step;
  for (const auto& live : std::map(lengths_)) {
    step(kind, live.first, tokens);
    if (subject_.batches) kind = Operation::Kind::same_step;
  }
}

}  // namespace attnlab::conformance

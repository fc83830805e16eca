#include <algorithm>
#include <set>

#include "check/suite/suite.h"
#include "core/support/random.h"

namespace attnlab::conformance {
namespace {

/// Writes operations on up to `requests` live requests, and reaches that many early.
class ScriptWriter {
 public:
  ScriptWriter(const Abilities& subject, Script& script, int64_t requests)
      : subject_(subject), script_(script), requests_(requests), random_{script.seed} {}

  void write(int64_t turns) {
    for (int64_t turn = 0; turn < requests_ + turns; ++turn) {
      const RequestId request = turn < requests_ ? turn : random_.below(requests_);
      const RequestId other = random_.below(requests_);
      const int64_t dice = lengths_.contains(request) ? random_.below(12) : 11;
      if (dice == 0) {
        release(request);
      } else if (dice <= 2 && subject_.forks && other != request) {
        if (lengths_.contains(other) && dice == 1) release(other);
        add(Operation::Kind::fork, request, other);
        lengths_.try_emplace(other, lengths_[request]);
      } else if (dice <= 4 && subject_.rolls_back && lengths_[request] > 1) {
        const int64_t tokens = 1 + random_.below(std::min<int64_t>(3, lengths_[request] - 1));
        add(Operation::Kind::rollback, request, tokens);
        lengths_[request] -= tokens;
      } else {
        step(Operation::Kind::step, request);
        if (subject_.batches && other != request && dice % 2 == 0)
          step(Operation::Kind::same_step, other);
      }
    }
    for (const auto& live : std::map(lengths_)) step(Operation::Kind::step, live.first);
  }

 private:
  void add(Operation::Kind kind, RequestId request, int64_t amount) {
    script_.operations.push_back({kind, request, amount});
  }

  void release(RequestId request) {
    add(Operation::Kind::release, request, 0);
    lengths_.erase(request);
  }

  /// Decodes, short chunks, and chunks that end just before, at and past the window.
  void step(Operation::Kind kind, RequestId request) {
    const int64_t length = lengths_.contains(request) ? lengths_[request] : 0;
    const int64_t window = script_.layer.spec.window.value_or(16);
    const int64_t to_edge = window - length % window + random_.below(4) - 2;
    const bool wide = window > 64;  // such chunks are slow, so each request gets only one
    const int64_t choice = wide && length == 0 ? 2 : random_.below(wide ? 2 : 4);
    int64_t tokens = choice == 0   ? 1
                     : choice == 1 ? 1 + random_.below(5)
                     : choice == 2 ? to_edge
                                   : window + 2;
    tokens = std::min(std::max<int64_t>(tokens, 1), subject_.max_len - length);
    for (; tokens > 0; kind = Operation::Kind::step) {
      const int64_t chunk = std::min(tokens, script_.run.chunk);
      add(kind, request, chunk);
      lengths_[request] += chunk;
      tokens -= chunk;
    }
  }

  const Abilities& subject_;
  Script& script_;
  int64_t requests_;
  Random random_;
  std::map<RequestId, int64_t> lengths_;
};

/// A script with no operations yet, or nothing if the subject cannot take its layer.
std::optional<Script> script_for(const Scope& scope, const Spec& spec, int64_t turn) {
  Trial trial = scope.base(turn);
  trial.layer.spec = spec;
  trial.layer.kv_heads = 2;
  trial.layer.q_heads = turn % 4 == 2 ? 4 : 2;
  if (turn % 4 == 0) trial.layer.spec.scale = trial.layer.scale() / 2;
  if (turn % 7 == 4 && scope.has(ATTNLAB_V_DIM)) trial.layer.v_dim += 8;
  trial.sequences = {{1, 1}};
  const std::vector kinds{CacheKind::paged, spec.window ? CacheKind::rotating : CacheKind::paged,
                          CacheKind::contiguous};
  trial.run.cache.kind = kinds[turn / 2 % 3];
  trial.run.cache.page_size = turn % 5 == 0 ? 16 : 1 + turn % 4;
  const std::optional<Trial> fitted = scope.fit(trial);
  if (!fitted) return std::nullopt;

  Script script{.layer = fitted->layer,
                .run = fitted->run,
                .seed = fitted->seed,
                .capacity = scope.subject.capacity};
  const int64_t window = script.layer.spec.window.value_or(16);
  if (script.run.chunk == whole_chunk)
    script.run.chunk = turn % 3 == 0 ? window / 2 + 1 : window + 2;
  script.probe = turn % 2 == 1 && !script.layer.converts_kv();
  // A script appends only a chunk's own keys, so it cannot test a mask that looks ahead.
  const bool sees_ahead = !script.layer.spec.causal || script.layer.spec.prefix > 0;
  return sees_ahead ? std::nullopt : std::optional(script);
}

}  // namespace

std::vector<Script> design_scripts(const Scope& scope) {
  std::vector<Spec> specs{{.window = 2},
                          {.window = 4},
                          {},
                          {.window = 7},
                          {.window = 16},
                          {.window = 5, .sink_tokens = 2},
                          {.window = 33},
                          {.window = 20, .sink_tokens = 4}};
  if (scope.thorough()) specs.insert(specs.end(), {{.window = 128}, {.window = 4096}});
  specs.insert(specs.end(), {{.window = 512}, {.local_block = 6}, {.window = 9, .softcap = 1}});

  std::vector<Script> scripts;
  int64_t turn = 0;
  int64_t wide_scripts = 0;
  for (const Spec& spec : specs) {
    for (int64_t round = 0; round < (scope.thorough() ? 24 : 6); ++round) {
      std::optional<Script> script = script_for(scope, spec, turn++);
      if (!script) continue;
      const bool wide = script->layer.spec.window > 64;
      if (wide && (round >= 4 || ++wide_scripts > (scope.thorough() ? 12 : 4))) continue;
      // Two rounds in six have one more live request than the cache holds.
      const bool overfill = round % 6 == 2 || round % 6 == 5;
      if (scope.subject.paged && !script->capacity && overfill) script->capacity = 2;
      const int64_t room = script->capacity.value_or(3);
      const int64_t requests = overfill ? room + 1 : std::min<int64_t>(room, wide ? 2 : 3);
      ScriptWriter(scope.subject, *script, requests).write(wide ? 16 : 24);
      scripts.push_back(std::move(*script));
    }
  }
  return scripts;
}

}  // namespace attnlab::conformance

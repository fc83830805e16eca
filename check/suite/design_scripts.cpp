#include <algorithm>
#include <map>
#include <set>

#include "check/suite/coverage.h"
#include "check/suite/suite.h"
#include "core/attention/visible_keys.h"
#include "core/support/random.h"

namespace attnlab::conformance {
namespace {

/// Keeps the lengths that a script's operations lead to.
class ScriptWriter {
 public:
  ScriptWriter(const Abilities& subject, Script& script)
      : subject_(subject), script_(script), random_{script.seed} {}

  /// Random operations on up to `requests` live requests, which it reaches early. Chunks end just
  /// before, at and past multiples of `edge`.
  void write_at_random(int64_t requests, int64_t turns, int64_t edge) {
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

  /// A server's day: prompts, forks that are dropped unused and forks that go on, decodes of all
  /// the live requests, a rejected draft, and new requests in the pages of old ones.
  void write_serving(int64_t requests, int64_t prompt, int64_t forks) {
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
      for (RequestId request = 0; request < requests; ++request)
        roll_back(request, 1 + request % 3);
    }
    for (RequestId request = 1; request < requests; request += 2) release(request);
    for (RequestId request = 1; request < requests; request += 2)
      step(Operation::Kind::step, request, 1 + prompt / 3);
    step_all(1);
  }

  /// Decodes across the end of each lap of the window, after chunks that lead there. With two laps,
  /// another request then takes a chunk that is longer than the window.
  void write_laps(int64_t window, int64_t laps) {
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

 private:
  void add(Operation::Kind kind, RequestId request, int64_t amount) {
    script_.operations.push_back({kind, request, amount});
  }

  void release(RequestId request) {
    add(Operation::Kind::release, request, 0);
    lengths_.erase(request);
  }

  void fork(RequestId source, RequestId copy) {
    add(Operation::Kind::fork, source, copy);
    lengths_.try_emplace(copy, lengths_[source]);
  }

  /// The length stays, since the cache may refuse.
  void roll_back(RequestId request, int64_t tokens) {
    if (lengths_[request] > 1)
      add(Operation::Kind::rollback, request, std::min(tokens, lengths_[request] - 1));
    rolled_back_[request] += tokens;
  }

  int64_t tokens_near(int64_t edge, RequestId request) {
    const int64_t kept = lengths_.contains(request) ? lengths_[request] - rolled_back_[request] : 0;
    const int64_t length = std::max<int64_t>(kept, 0);
    if (!lengths_.contains(request)) rolled_back_.erase(request);
    const int64_t to_edge = edge - length % edge + random_.below(4) - 2;
    const bool wide = edge > 64;  // such chunks are slow, so each request gets only one
    const int64_t choice = wide && length == 0 ? 2 : random_.below(wide ? 2 : 4);
    return choice == 0 ? 1 : choice == 1 ? 1 + random_.below(5) : choice == 2 ? to_edge : edge + 2;
  }

  void step(Operation::Kind kind, RequestId request, int64_t tokens) {
    const int64_t length = lengths_.contains(request) ? lengths_[request] : 0;
    tokens = std::min(std::max<int64_t>(tokens, 1), subject_.max_len - length);
    for (; tokens > 0; kind = Operation::Kind::step) {
      const int64_t chunk = std::min(tokens, script_.run.chunk);
      add(kind, request, chunk);
      lengths_[request] += chunk;
      tokens -= chunk;
    }
  }

  void step_all(int64_t tokens) {
    Operation::Kind kind = Operation::Kind::step;
    for (const auto& live : std::map(lengths_)) {
      step(kind, live.first, tokens);
      if (subject_.batches) kind = Operation::Kind::same_step;
    }
  }

  const Abilities& subject_;
  Script& script_;
  Random random_;
  std::map<RequestId, int64_t> lengths_;  ///< if no rollback was accepted
  std::map<RequestId, int64_t> rolled_back_;
};

class ScriptDesign {
 public:
  ScriptDesign(const Scope& scope, Budget& budget) : scope_(scope), budget_(budget) {}

  std::vector<Script> all() && {
    const std::vector<Trial> variants = budget_.variants();
    using Windows = std::vector<std::optional<int64_t>>;
    Windows windows =
        scope_.quick() ? Windows{2, std::nullopt} : Windows{2, 3, std::nullopt, 16, 17, 64, 128};
    // A kernel's trials make better use of the variants.
    if (scope_.subject.attends && !scope_.quick()) windows = {2, std::nullopt, 17, 128};
    if (scope_.thorough()) windows.insert(windows.end(), {4, 7, 33, 512, 4096});
    for (const std::optional<int64_t> window : windows) {
      const int64_t rounds = scope_.quick() ? 3 : window > 64 ? 4 : scope_.thorough() ? 24 : 6;
      for (int64_t round = 0; round < rounds; ++round) add_random(plain(window), round);
    }
    for (const Trial& variant : variants) add_random(variant, turn_ % 2);
    if (scope_.quick()) return std::move(scripts_);
    add_serving();
    add_laps(variants);
    return std::move(scripts_);
  }

 private:
  /// On the variant that the trials have for this window, if they have one.
  Trial plain(std::optional<int64_t> window) const {
    Trial trial = scope_.base(window.value_or(0));
    trial.layer.spec.window = window;
    const auto is_alike = [&](const Trial& other) {
      return other.layer.spec == trial.layer.spec && other.layer.q_heads == trial.layer.q_heads &&
             other.generated == 0 && features_of(other.layer) == features_of(trial.layer) &&
             other.layer.kv_heads == 1 && other.run.cache.page_size == trial.run.cache.page_size;
    };
    const auto known = std::ranges::find_if(budget_.variants(), is_alike);
    return known == budget_.variants().end() ? trial : *known;
  }

  /// A script with no operations yet, or nothing if the variant cannot have one.
  std::optional<Script> script_on(const Trial& variant) {
    const int64_t turn = turn_++;
    Trial trial = scope_.base(turn);
    trial.layer = variant.layer;
    trial.sequences = {{1, 1}};
    trial.run.cache.page_size = variant.run.cache.page_size;
    const Spec& spec = variant.layer.spec;
    const std::vector kinds{CacheKind::paged, spec.window ? CacheKind::rotating : CacheKind::paged,
                            CacheKind::contiguous};
    trial.run.cache.kind = kinds[turn / 2 % 3];
    trial.run.cache.layout = static_cast<Layout>(turn / 3 % 4);
    trial.run.contract.padded = scope_.has(padded_steps) && turn % 3 == 1;
    if (scope_.has(strided_inputs)) trial.run.contract.views = static_cast<Views>(turn % 4);
    std::optional<Trial> fitted = scope_.fit(trial);
    if (!fitted) return std::nullopt;
    // A script appends only a chunk's own keys, so it cannot test a mask that looks ahead. Nor has
    // it any tensors.
    const bool sees_ahead = !fitted->layer.spec.causal || fitted->layer.spec.prefix > 0;
    if (sees_ahead || (variant.generated & ~fitted->generated) != 0 || !budget_.admit(*fitted))
      return std::nullopt;
    return Script{.layer = fitted->layer,
                  .run = fitted->run,
                  .probe = turn % 2 == 1 && !fitted->layer.converts_kv(),
                  .seed = fitted->seed,
                  .capacity = scope_.subject.capacity,
                  .conventions = scope_.conventions};
  }

  /// Of prefilling so many prompts.
  double cost_of(const Script& script, int64_t requests, int64_t prompt) const {
    const Trial trial{.layer = script.layer, .sequences = {{prompt, prompt}}};
    return static_cast<double>(requests) * budget_.cost(trial);
  }

  void add_random(const Trial& variant, int64_t round) {
    std::optional<Script> script = script_on(variant);
    if (!script) return;
    // Two rounds in six have one more live request than the cache holds.
    const bool overfill = round % 3 == 2;
    const double limit = scope_.thorough() ? 4 * budget_.most : budget_.most / 2;
    int64_t edge = longest_reach(script->layer.spec).value_or(16);
    if (cost_of(*script, 3, edge) > limit) edge = 16;
    const bool heavy = cost_of(*script, 16, 16) > (scope_.quick() ? 4 : 1) * budget_.usual;
    if (cost_of(*script, 4, 16) > limit) edge = 3;
    // A kernel meets the heaviest shapes in its trials, but a cache has only these scripts.
    if (edge == 3 && heavy && scope_.subject.attends && !scripts_.empty()) return;
    if (script->run.chunk == whole_chunk)
      script->run.chunk = turn_ % 3 == 1 ? edge / 2 + 1 : edge + 2;
    if (scope_.subject.paged && !script->capacity && overfill) script->capacity = 2;
    const int64_t room = script->capacity.value_or(3);
    const int64_t requests =
        overfill ? room + 1 : std::min<int64_t>(room, edge > 64 || heavy ? 2 : 3);
    const int64_t turns = heavy || scope_.quick() ? 8 : edge > 64 ? 16 : 24;
    ScriptWriter(scope_.subject, *script).write_at_random(requests, turns, edge);
    scripts_.push_back(std::move(*script));
  }

  /// A kernel meets long windows in its trials, but a cache has only these scripts.
  void add_laps(const std::vector<Trial>& variants) {
    if (scope_.subject.attends) {
      for (const int64_t window : {128, 1024}) add_laps(plain(window), 2 * budget_.most, 0);
      return;
    }
    for (const int64_t window : {128, 512, 1024, 4096}) {
      Trial trial = plain(window);
      if (window < 4096) trial.layer.q_heads = 4, trial.layer.kv_heads = 2;
      add_laps(trial, 20 * budget_.most, 40 * budget_.most);
    }
    for (const Trial& variant : variants) add_laps(variant, 2 * budget_.most, 4 * budget_.most);
  }

  /// Two laps if they cost no more than the first limit, or else one within the second.
  void add_laps(const Trial& variant, double limit_for_two, double limit_for_one) {
    std::optional<Script> script = script_on(variant);
    const int64_t window = script ? longest_reach(script->layer.spec).value_or(0) : 0;
    if (!script || window <= 16 || window + 9 > scope_.subject.max_len) return;
    const bool has_two = cost_of(*script, 1, 2 * window) <= limit_for_two;
    if (!has_two && cost_of(*script, 1, window) > limit_for_one) return;
    if (!lapped_.insert(describe(script->layer)).second) return;
    if (script->run.chunk == whole_chunk) script->run.chunk = has_two ? window + 3 : 512;
    // Only a probe shows one key among thousands, and only real scores show a wrong k.
    for (const bool probe : {false, true}) {
      if (probe && (!has_two || script->layer.converts_kv())) break;
      Script& each = scripts_.emplace_back(*script);
      each.probe = probe;
      ScriptWriter(scope_.subject, each).write_laps(window, has_two ? 2 : 1);
    }
  }

  /// Every pair of a window, a number of requests, a prompt and a number of forks that is
  /// affordable.
  void add_serving() {
    const std::vector<std::vector<int64_t>> factors{
        {0, 17, 1024},
        {8, 2, 33, 130},
        {256, 17, 1100},
        scope_.subject.forks ? std::vector<int64_t>{7, 1} : std::vector<int64_t>{0}};
    std::vector<int> factor_of;
    std::vector<int64_t> values;
    for (size_t factor = 0; factor < factors.size(); ++factor) {
      factor_of.insert(factor_of.end(), factors[factor].size(), static_cast<int>(factor));
      values.insert(values.end(), factors[factor].begin(), factors[factor].end());
    }
    Coverage coverage(static_cast<int>(values.size()), scope_.thorough() ? 3 : 2);
    std::vector<Combination> rows = all_combinations(factor_of, static_cast<int>(factors.size()));
    while (!rows.empty()) {
      const auto best = std::ranges::max_element(
          rows, {}, [&](const Combination& row) { return coverage.count_new(row); });
      const Combination row = std::move(*best);
      if (coverage.has(row)) break;
      rows.erase(best);
      const int64_t window = values[row[0]];
      if (add_serving(window > 0 ? std::optional(window) : std::nullopt, values[row[1]],
                      values[row[2]], values[row[3]]))
        coverage.add(row);
    }
  }

  bool add_serving(std::optional<int64_t> window, int64_t requests, int64_t prompt, int64_t forks) {
    std::optional<Script> script = script_on(plain(window));
    if (!script) return false;
    const int64_t room = script->capacity.value_or(std::max<int64_t>(scope_.subject.max_len, 16));
    forks = std::min(forks, room / 2);
    requests = std::min(requests, room - forks);
    prompt = std::max<int64_t>(1, std::min(prompt, scope_.subject.max_len - 16));
    if (cost_of(*script, requests, prompt) > budget_.most) return false;
    script->probe = false;
    if (script->run.chunk == whole_chunk) script->run.chunk = turn_ % 2 == 0 ? 512 : 200;
    ScriptWriter(scope_.subject, *script).write_serving(requests, prompt, forks);
    scripts_.push_back(std::move(*script));
    return true;
  }

  const Scope& scope_;
  Budget& budget_;
  int64_t turn_ = 0;
  std::vector<Script> scripts_;
  std::set<std::string> lapped_;
};

}  // namespace

std::vector<Script> design_scripts(const Scope& scope, Budget& budget) {
  return ScriptDesign(scope, budget).all();
}

}  // namespace attnlab::conformance

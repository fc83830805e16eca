#include <algorithm>
#include <set>

#include "check/suite/coverage.h"
#include "check/suite/probe.h"
#include "check/suite/score_plan.h"
#include "check/suite/script_writer.h"
#include "check/suite/suite.h"
#include "core/attention/visible_keys.h"

namespace attnlab::conformance {
namespace {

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
    if (!scope_.subject.attends) add_extreme_data(), add_long_lives();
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
    if (sees_ahead || fitted->layer.drawn != Drawn() ||
        (variant.generated & ~fitted->generated) != 0 || !budget_.admit(*fitted))
      return std::nullopt;
    return Script{.layer = fitted->layer,
                  .run = fitted->run,
                  .data = turn % 2 == 1 && has_fitting_data(as_probe(*fitted)) ? ScriptData::probe
                                                                               : ScriptData::normal,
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
    add_as_probe_too(*script,
                     [&](ScriptWriter& writer) { writer.write_laps(window, has_two ? 2 : 1); });
  }

  /// Only a probe shows one key among thousands, and only real scores show a wrong k.
  void add_as_probe_too(const Script& script, const std::function<void(ScriptWriter&)>& write) {
    for (const ScriptData data : {ScriptData::normal, ScriptData::probe}) {
      if (data == ScriptData::probe && !can_hold_marks(script.layer)) break;
      Script& each = scripts_.emplace_back(script);
      each.data = data;
      ScriptWriter writer(scope_.subject, each);
      write(writer);
    }
  }

  /// A cache does its own arithmetic, which no trial judges.
  void add_extreme_data() {
    for (const DType dtype : scope_.subject.dtypes) {
      for (const ScriptData data :
           {ScriptData::high_scores, ScriptData::low_scores, ScriptData::huge_values}) {
        Trial trial = plain(17);
        set_dtype(trial.layer, dtype);
        std::optional<Script> script = script_on(trial);
        if (!script || script->layer.converts_kv() || script->layer.latent) continue;
        const Trial fitted{.layer = script->layer, .conventions = script->conventions};
        if (data == ScriptData::huge_values && has_format_within(fitted, 65'504)) continue;
        script->data = data;
        if (script->run.chunk == whole_chunk) script->run.chunk = 19;
        ScriptWriter(scope_.subject, scripts_.emplace_back(*script)).write_long_request(40);
      }
    }
  }

  /// A ring holds a chunk beside its window, so these go round that much several times.
  void add_long_lives() {
    const auto add = [&](const Trial& variant, int64_t chunk, int64_t length,
                         const std::function<void(ScriptWriter&)>& write) {
      std::optional<Script> script = script_on(variant);
      if (!script || cost_of(*script, 1, length) > 400 * budget_.most) return;
      if (script->run.chunk == whole_chunk) script->run.chunk = chunk;
      add_as_probe_too(*script, write);
    };
    const auto add_request = [&](std::optional<int64_t> window, int64_t length) {
      add(plain(window), 256, length,
          [=](ScriptWriter& writer) { writer.write_long_request(length); });
    };
    add_request(std::nullopt, 4200);
    for (const int64_t window : {1024, 4096}) add_request(window, 3 * (window + 256) + 70);
    if (scope_.thorough())
      add(plain(128), 256, 0, [](ScriptWriter& writer) { writer.write_long_request(65'540); });

    constexpr int64_t six_laps = 900;
    Trial with_sinks = plain(128);
    with_sinks.layer.spec.sink_tokens = 4;
    for (const Trial& variant : {plain(128), with_sinks})
      add(variant, 8, six_laps, [](ScriptWriter& writer) { writer.write_creep(six_laps); });
    if (!scope_.subject.rolls_back) return;
    for (const Trial& variant : {plain(std::nullopt), plain(128)})
      add(variant, 80, 300, &ScriptWriter::write_deep_rollbacks);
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
    script->data = ScriptData::normal;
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

#include <algorithm>
#include <cmath>

#include "check/suite/suite.h"
#include "core/support/random.h"

namespace attnlab::conformance {
namespace {

class TrialDraw {
 public:
  TrialDraw(const Scope& scope, int64_t index, int64_t attempt)
      : scope_(scope),
        random_{scope.seed, index, attempt},
        trial_(scope.base(random_.below(1 << 30))) {}

  Trial draw(const Trial* variant) && {
    if (variant != nullptr) {
      trial_ = on_variant(trial_, *variant);
    } else {
      draw_shape();
      draw_options();
    }
    draw_data();
    const int64_t requests = scope_.subject.batches && one_in(2) ? 2 + random_.below(3) : 1;
    for (int64_t request = 0; request < requests; ++request) draw_sequence();
    draw_cache();
    return trial_;
  }

 private:
  bool one_in(int64_t chances) { return random_.below(chances) == 0; }
  bool uses(Features feature, int64_t chances) { return scope_.has(feature) && one_in(chances); }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[random_.below(std::ssize(choices))];
  }

  /// From 1 to about `most`, evenly in the logarithm; half of them next to a power of two.
  int64_t size(int64_t most) {
    const double exponent = random_.uniform() * std::log2(most);
    if (one_in(2)) return std::llround(std::exp2(exponent));
    return std::max<int64_t>(1, (int64_t{1} << std::lround(exponent)) + random_.below(3) - 1);
  }

  void draw_shape() {
    Layer& layer = trial_.layer;
    layer.kv_heads = pick({1, 1, 2, 3});
    layer.q_heads = layer.kv_heads * pick({1, 1, 2, 3, 4, 7});
    if (scope_.subject.head_dims.empty() && one_in(3)) {
      layer.head_dim = layer.v_dim = pick({8, 24, 32, 72, 96, 128, 256});
    }
    if (uses(ATTNLAB_V_DIM, 8)) layer.v_dim = pick({8, 48, 128});
    trial_.run.cache.page_size = one_in(2) ? 16 : size(128);
  }

  void draw_options() {
    if (scope_.has(ATTNLAB_WINDOW) && !one_in(3)) trial_.layer.spec.window = size(512);
    for (const ScalarTerm& row : scalar_terms()) {
      const int64_t chances = row.needs.name.empty() ? 6 : 10;
      if (row.examples.empty() || !uses(row.term.feature, chances)) continue;
      row.turn_on(trial_.layer, row.examples[random_.below(std::ssize(row.examples))]);
      if (int64_t* value = row.integer(trial_.layer)) *value = size(128);
    }
    if (trial_.layer.latent && !one_in(3)) narrow_values(trial_.layer);
    for (const NamedFormat& named : named_formats()) {
      if (uses(named.feature, 12)) set_format(trial_.layer, named.format);
    }
    for (const HeadTerm& row : head_terms()) {
      if (uses(row.term.feature, 5)) trial_.generated |= row.term.feature;
    }
    for (const QueryTerm& row : key_terms()) {
      if (!uses(row.term.feature, 9)) continue;
      trial_.generated |= row.term.feature;
      if (one_in(2)) trial_.per_head |= row.term.feature;
    }
  }

  void draw_data() {
    if (one_in(3)) {
      trial_ = with_data(trial_, pick({Scores::equal, Scores::equal, Scores::high, Scores::low}),
                         Values::probe);
      return;
    }
    trial_.scores = pick({Scores::focused, Scores::focused, Scores::normal, Scores::early_spike,
                          Scores::late_spike, Scores::hidden_spike, Scores::sink_key});
    trial_.values =
        trial_.scores == Scores::sink_key
            ? Values::steady
            : pick({Values::mixed, Values::mixed, Values::steady, Values::large, Values::huge});
  }

  void draw_sequence() {
    const bool decodes = one_in(3);
    const int64_t kv_len = std::min(size(decodes ? 2048 : 300), scope_.subject.max_len);
    Lengths lengths{decodes ? 1 : std::min(kv_len, size(128)), kv_len};
    if (uses(ATTNLAB_Q_OFFSET, 8)) lengths.q_offset = random_.below(lengths.q_offset + 1);
    if (uses(ATTNLAB_Q_OFFSET | ATTNLAB_EMPTY_ROWS, 12))
      lengths.q_offset += pick({-1, 1}) * size(64);
    trial_.sequences.push_back(lengths);
  }

  void draw_cache() {
    CacheOptions& cache = trial_.run.cache;
    const Spec& spec = trial_.layer.spec;
    const bool can_rotate = spec.window && spec.causal && spec.prefix == 0;
    cache.kind = pick({CacheKind::paged, CacheKind::contiguous,
                       can_rotate ? CacheKind::rotating : CacheKind::paged});
    cache.layout = pick({Layout::nhd, Layout::hnd, Layout::fused, Layout::layered});
    if (one_in(4)) cache.token_pad = pick({8, 8, 24, 1});
    if (one_in(4)) cache.page_pad = pick({8, 64, 1024, 3});
    if (one_in(3)) trial_.run.chunk = std::max(size(128), trial_.longest_kv_len() / 16);
    Contract& contract = trial_.run.contract;
    contract.attends_twice = one_in(8);
    contract.padded = uses(padded_steps, 3);
    if (uses(strided_inputs, 2))
      contract.views = pick({Views::transposed, Views::sliced, Views::unit_strides});
  }

  const Scope& scope_;
  Random random_;
  Trial trial_;
};

}  // namespace

std::optional<Trial> random_trial(const Scope& scope, int64_t index, const Trial* variant) {
  for (int64_t attempt = 0; attempt < 20; ++attempt) {
    if (std::optional<Trial> trial = scope.fit(TrialDraw(scope, index, attempt).draw(variant)))
      return trial;
  }
  return std::nullopt;
}

}  // namespace attnlab::conformance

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

  Trial draw() && {
    draw_shape();
    draw_mask();
    draw_scores();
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
  }

  void draw_mask() {
    Spec& spec = trial_.layer.spec;
    if (scope_.has(ATTNLAB_WINDOW) && !one_in(3)) spec.window = size(512);
    if (spec.window && uses(ATTNLAB_SINK_TOKENS, 3)) spec.sink_tokens = size(32);
    spec.causal = !uses(ATTNLAB_NON_CAUSAL, 6);
    if (!spec.causal && uses(ATTNLAB_LOOKAHEAD, 2)) spec.lookahead = size(64) - 1;
    if (spec.causal && uses(ATTNLAB_PREFIX, 8)) spec.prefix = size(128);
    if (uses(ATTNLAB_LOCAL_BLOCK, 8)) spec.local_block = size(256);
    for (const QueryTerm& row : query_terms()) {
      if (row.only_hides) draw_query_term(row.term, 10);
    }
  }

  void draw_query_term(const Term& term, int64_t chances) {
    if (!uses(term.feature, chances)) return;
    trial_.generated |= term.feature;
    if (pick({false, true})) trial_.per_head |= term.feature;
  }

  void draw_scores() {
    Spec& spec = trial_.layer.spec;
    if (one_in(4)) spec.scale = pick({1.0, 0.25, 0.03});
    if (uses(ATTNLAB_SOFTCAP, 5)) spec.softcap = pick({1.0, 5.0, 50.0});
    trial_.scores = pick(
        {Scores::equal, Scores::normal, Scores::sharp, Scores::sharp, Scores::high, Scores::low});
    trial_.values = pick({Values::probe, Values::probe, Values::mixed, Values::mixed,
                          Values::steady, Values::large});
    if (trial_.values == Values::probe) return;
    for (const HeadTerm& row : head_terms()) {
      if (uses(row.term.feature, 4)) trial_.generated |= row.term.feature;
    }
    for (const QueryTerm& row : query_terms()) {
      if (!row.only_hides) draw_query_term(row.term, 8);
    }
    if (trial_.values != Values::large && trial_.scores < Scores::high &&
        uses(ATTNLAB_KV_DTYPE, 8)) {
      trial_.layer.kv_dtype = DType::fp8;
      trial_.layer.k_scale = pick({0.125, 1.0});
      trial_.layer.v_scale = pick({0.5, 2.0});
    }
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
    cache.page_size = one_in(2) ? 16 : size(128);
    if (one_in(4)) cache.token_pad = pick({8, 8, 24, 1});
    if (one_in(4)) cache.page_pad = pick({8, 64, 1024, 3});
    if (one_in(3)) trial_.run.chunk = std::max(size(128), trial_.longest_kv_len() / 16);
  }

  const Scope& scope_;
  Random random_;
  Trial trial_;
};

}  // namespace

std::optional<Trial> random_trial(const Scope& scope, int64_t index) {
  for (int64_t attempt = 0; attempt < 20; ++attempt) {
    if (std::optional<Trial> trial = scope.fit(TrialDraw(scope, index, attempt).draw()))
      return trial;
  }
  return std::nullopt;
}

}  // namespace attnlab::conformance

#include <algorithm>
#include <bit>
#include <cmath>

#include "check/suite/factors.h"
#include "core/support/integer.h"
#include "core/support/random.h"

namespace attnlab::conformance {
namespace {

Lengths placed(int64_t queries, int64_t keys, Placement placement) {
  switch (placement) {
    case Placement::earlier:
      return {queries, keys, (keys - queries) / 2};
    case Placement::before_the_keys:
      return {queries, keys, -1 - queries / 4};
    case Placement::past_the_keys:
      return {queries, keys, keys - queries + 1 + queries / 4};
    default:
      return {queries, keys};
  }
}

/// One of the other requests. However many ragged ones there are, together they cost about as much
/// as a few times the main one.
Lengths neighbour(const Draft& draft, const Lengths& main, int64_t index, int64_t max_len) {
  if (draft.mix == Mix::alike) return main;
  if (draft.mix == Mix::straddling) {
    const auto edge = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(main.kv_len + 1)));
    const int64_t keys = std::clamp<int64_t>(edge + 1 - index % 3, 1, max_len);
    return {std::min(main.q_len, keys), keys};
  }
  if (draft.mix == Mix::beside_a_long_decode && index == 0)
    return {1, std::min({260 * main.kv_len, int64_t{70'000}, max_len})};
  Random random{main.kv_len, draft.requests, index};
  const auto share_of = [&](int64_t whole, int64_t least) {
    return 1 + random.below(std::min(whole, least + 2 * whole / draft.requests));
  };
  const int64_t keys = share_of(main.kv_len, 40);
  if (draft.mix == Mix::with_idle && index % 2 == 0) return {0, index % 4 == 0 ? keys : 0};
  return {draft.mix == Mix::decodes ? 1 : std::min(keys, share_of(main.q_len, 2)), keys};
}

}  // namespace

void set_custom_strides(Trial& trial) try {
  const Layer& layer = trial.layer;
  CacheOptions& cache = trial.run.cache;
  const int64_t token_pad = cache.token_pad * layer.codec(Side::k).alignment();
  const int64_t k_head = layer.codec(Side::k).main_elements() + 8;
  const int64_t k_token = layer.kv_heads * k_head;
  const int64_t v_token = layer.codec(Side::v).main_elements() + 16;
  const int64_t v_head = cache.page_size * (v_token + token_pad);
  cache.layout = Layout::custom;
  cache.k_strides = Strides{cache.page_size * (k_token + token_pad) + 64, k_token, k_head};
  cache.v_strides = Strides{layer.kv_heads * v_head + 128, v_token, v_head};
} catch (const BadInput&) {  // its format does not take its dim, so it will not fit anyway
}

bool finish(Draft& draft, const Scope& scope) {
  Trial& trial = draft.trial;
  // A ring has no room for keys that lie far ahead of a chunk.
  const bool looks_ahead = !trial.layer.spec.causal || trial.layer.spec.prefix > 0;
  if (looks_ahead && trial.run.cache.kind == CacheKind::rotating) return false;
  const Lengths main = placed(draft.queries, std::max(draft.keys, draft.queries), draft.placement);
  trial.sequences.resize(draft.requests);
  for (int64_t index = 0; index < draft.requests; ++index) {
    const bool is_main = index == main_request(draft.requests);
    trial.sequences[index] = is_main ? main : neighbour(draft, main, index, scope.subject.max_len);
  }
  // The keys before the first query come in steps too, so long ones get longer chunks.
  if (draft.steps > 1)
    trial.run.chunk = std::max(ceil_div(main.q_len, draft.steps), main.kv_len / 16);
  if (trial.run.cache.layout == Layout::custom && !scope.is_pinned("layout")) {
    scope.pin(trial);
    set_custom_strides(trial);
  }
  std::optional<Trial> fitted = scope.fit(std::move(trial));
  if (fitted) draft.trial = std::move(*fitted);
  return fitted.has_value();
}

}  // namespace attnlab::conformance

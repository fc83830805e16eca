#include "check/suite/budget.h"

#include <algorithm>
#include <bit>

#include "core/attention/drawn_terms.h"
#include "core/support/integer.h"

namespace attnlab::conformance {
namespace {

/// The passes through a kernel's inner loop. Under an interpreter each takes milliseconds, however
/// little it computes.
double count_tiles(const Trial& trial, bool paged) {
  const Layer& layer = trial.layer;
  int64_t tiles = 0;
  for (const Lengths& lengths : trial.sequences) {
    tiles += layer.q_heads * ceil_div(lengths.q_len, 32) * ceil_div(lengths.kv_len, 64);
    if (paged) tiles += layer.kv_heads * ceil_div(lengths.kv_len, 16);
  }
  return static_cast<double>(tiles);
}

/// How much costlier the user's pins make a plain case.
double weight_of_pins(const Scope& scope) {
  Trial usual = Scope{.subject = {.dtypes = scope.subject.dtypes}}.base(0);
  Trial pinned = scope.base(0);
  scope.pin(pinned);
  usual.sequences = pinned.sequences = {{16, 1024}};
  return std::max(1.0, milliseconds_for(pinned, false) / milliseconds_for(usual, false));
}

}  // namespace

double milliseconds_for(const Trial& trial, bool paged) {
  const Layer& layer = trial.layer;
  double queries = 0;
  double keys = 0;
  double scores = 0;
  double judged = 0;  // the scores of the few rows that the oracle always takes
  double pages = 0;
  double longest = 0;
  for (const Lengths& lengths : trial.sequences) {
    const auto q_len = static_cast<double>(lengths.q_len);
    const auto kv_len = static_cast<double>(lengths.kv_len);
    queries += q_len;
    keys += kv_len;
    scores += q_len * kv_len;
    judged += std::min(q_len, 4.0) * kv_len;
    pages += static_cast<double>(ceil_div(lengths.kv_len, trial.run.cache.page_size));
    longest = std::max(longest, kv_len);
  }
  if (const auto ratio = layer.drawn.extra_ratio) {
    for (double* count : {&keys, &scores, &judged}) *count *= 1 + 1 / static_cast<double>(*ratio);
  }
  const auto requests = static_cast<double>(trial.sequences.size());
  const auto heads = static_cast<double>(layer.q_heads);
  const auto kv_heads = static_cast<double>(layer.kv_heads);
  const auto dims = static_cast<double>(layer.head_dim + layer.v_dim);
  double nanoseconds = 1e5 * requests +
                       scores * (5 + heads * ((layer.spec.softcap ? 13 : 8) + dims / 24)) +
                       judged * heads * (24 + dims / 6) +
                       dims * (12 * heads * queries + (2 * heads + 5 * kv_heads) * keys);
  if (layer.kv_dtype.grouping) nanoseconds += 60 * keys * kv_heads * dims;
  const QueryExtents drawn = drawn_extents(layer, trial.longest_kv_len());
  for (const Extent lists : {drawn.indices, drawn.extra_indices})
    nanoseconds +=
        20 * queries * static_cast<double>(lists.width) * static_cast<double>(lists.heads);
  // Code that takes each query apart reads its keys again for it.
  if (drawn.picks_keys()) nanoseconds += scores * (20 + kv_heads * dims / 4);
  for (const QueryTerm& row : key_terms()) {
    if (trial.has(row.term))
      nanoseconds +=
          10 * queries * longest * ((trial.per_head & row.term.feature) != 0 ? heads : 1);
  }
  if (paged) {
    const CacheOptions& cache = trial.run.cache;
    const auto page_size = static_cast<double>(cache.page_size);
    if (cache.kind != CacheKind::paged) pages = requests * std::ceil(longest / page_size);
    const double page =
        page_size * kv_heads * dims * (cache.layout == Layout::layered ? layered_layers : 1) +
        static_cast<double>(cache.page_pad);
    const double steps = std::ceil(longest / static_cast<double>(trial.run.chunk));
    nanoseconds += 4 * (pages + static_cast<double>(cache.spare_pages)) * page * std::sqrt(steps) +
                   steps * (2e5 + 2e4 * requests);
  }
  return nanoseconds / 1e6;
}

Budget::Budget(const Scope& scope) : scope_(scope) {
  const double weight = weight_of_pins(scope);
  // A small max_len is how users ask for a short check of a slow subject.
  const double thrift = std::clamp(static_cast<double>(scope.subject.max_len) / 2048, 0.2, 1.0);
  // Each of these terms is mostly a code path of its own, which has to meet the shapes again.
  const int paths = std::popcount(scope.subject.features & later_terms & ~pinned_features(scope));
  most_variants_ = scope.quick()      ? 12
                   : scope.thorough() ? 1000
                                      : 100 + std::lround(50 * paths * thrift);
  usual = (scope.quick() ? 12 : 10 * thrift) * std::min(weight, 8.0);
  most = scope.quick() ? 72 * weight : 300 * thrift * std::min(weight, 3.0);
  most_for_a_combination = scope.quick() ? most : std::max(most, 500.0);
  most_for_a_probe = 3 * usual;
  // Each feature brings more traits to cover, and batches and pages about as many again.
  const double features =
      std::min(std::popcount(scope.subject.features & ~Features{ATTNLAB_LSE}), 6 + paths);
  all_traits =
      (scope.thorough() ? 100'000 : (9700 + 3200 * features) * (scope.subject.paged ? 2 : 1)) *
      thrift;
}

double Budget::cost(const Trial& trial) const {
  const double time = milliseconds_for(trial, scope_.subject.paged);
  return scope_.quick() ? std::max(time, count_tiles(trial, scope_.subject.paged)) : time;
}

bool Budget::admit(const Trial& trial) {
  std::string variant = describe_variant(trial);
  if (known_.contains(variant)) return true;
  if (!has_room()) return false;
  known_.insert(std::move(variant));
  variants_.push_back(trial);
  return true;
}

}  // namespace attnlab::conformance

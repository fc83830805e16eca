#include <algorithm>

#include "check/suite/suite.h"

namespace attnlab::conformance {
namespace {

using Sizes = std::vector<int64_t>;
using Windows = std::vector<std::optional<int64_t>>;
using Offer = std::function<void(const char*, Trial)>;

/// The examples of every scalar term.
std::vector<Spec> example_specs() {
  // Cases take their numbers and seeds from this order. Terms that it leaves out come last.
  static constexpr std::array<std::string_view, 5> first{"scale", "softcap", "sink_tokens",
                                                         "causal", "lookahead"};
  std::vector<ScalarTerm> rows = scalar_terms();
  std::ranges::stable_sort(
      rows, {}, [](const ScalarTerm& row) { return std::ranges::find(first, row.term.name); });
  std::vector<Spec> specs;
  for (const ScalarTerm& row : rows)
    specs.insert(specs.end(), row.examples.begin(), row.examples.end());
  return specs;
}

/// Each member function is one group.
class TrialDesign {
 public:
  TrialDesign(const Scope& scope, const Offer& offer) : scope_(scope), offer_(offer) {}

  void windows() {
    Sizes sizes{2, 1, 3, 4, 7, 16, 17, 32, 63, 64, 65, 128};
    if (scope_.thorough()) sizes.insert(sizes.end(), {8, 15, 31, 33, 127, 129, 255, 256, 257, 512});
    for (const Lengths lengths : {Lengths{1, 1}, {3, 3}, {2, 3}, {1, 5}, {5, 40}}) {
      add("window", probe({}, {lengths}));
    }
    for (const int64_t w : sizes) {
      for (const Lengths lengths :
           {Lengths{w + 1, w + 1}, {1, w}, {1, w + 1}, {3, w + 5}, {w + 3, 3 * w + 4}}) {
        add("window", probe({.window = w}, {lengths}));
      }
      add("window", trial({.window = w}, {{2, 2 * w + 3}}));
    }
  }

  void edges() {
    Sizes tiles{8, 16, 32, 64, 128, 256, 512, 1024};
    if (scope_.thorough()) tiles.insert(tiles.end(), {24, 48, 96, 112, 176, 192, 384, 2048, 4096});
    for (const int64_t tile : tiles) {
      for (const int64_t n : {tile - 1, tile, tile + 1}) {
        add("edges", probe({}, {{1, n}}));
        add("edges", sharp(trial({}, {{std::min<int64_t>(n, 5), n}})));
        if (tile > (scope_.thorough() ? 1024 : 256)) continue;
        add("edges", probe({}, {{n, n}}));
        add("edges", probe({.window = tile / 2 + 1}, {{n, n + tile}}));
      }
    }
  }

  void values() {
    for (const DType dtype : scope_.subject.dtypes) {
      for (const Scores scores :
           {Scores::equal, Scores::normal, Scores::sharp, Scores::high, Scores::low}) {
        for (const Values values : {Values::mixed, Values::large, Values::probe}) {
          if (values == Values::probe && scores != Scores::high && scores != Scores::low) continue;
          for (const Lengths lengths : {Lengths{20, 70}, {1, 1500}}) {
            Trial each = trial({}, {lengths});
            each.layer.dtype = each.layer.kv_dtype = dtype;
            if (lengths.q_len > 1 && scope_.has(ATTNLAB_WINDOW)) each.layer.spec.window = 33;
            each.scores = scores;
            each.values = values;
            add("values", each);
          }
        }
      }
    }
  }

  void shapes() {
    using Heads = std::pair<int64_t, int64_t>;
    const auto decode_and_prefill = [&](const auto& change) {
      for (const Lengths lengths : {Lengths{1, 70}, {19, 37}}) {
        Trial each = sharp(trial({}, {lengths}));
        change(each.layer);
        add("shapes", each);
      }
    };
    for (const Heads& heads :
         {Heads{1, 1}, {2, 2}, {4, 2}, {6, 2}, {5, 1}, {9, 3}, {8, 8}, {28, 4}, {32, 8}, {17, 1}}) {
      decode_and_prefill([&](Layer& layer) { std::tie(layer.q_heads, layer.kv_heads) = heads; });
    }
    for (const int64_t dim : {8, 16, 32, 40, 80, 96, 100, 128, 192, 256}) {
      decode_and_prefill([&](Layer& layer) { layer.head_dim = layer.v_dim = dim; });
    }
    for (const int64_t v_dim : {16, 40, 160}) {
      decode_and_prefill([&](Layer& layer) { layer.v_dim = v_dim; });
    }
  }

  void options() {
    for (const Spec& spec : example_specs())
      on_three_sizes([&](Trial& each) { each.layer.spec = spec; });
    for (const std::optional<int64_t> window : Windows{std::nullopt, 24}) {
      const auto with = [&](const auto& change) {
        on_three_sizes([&](Trial& each) { each.layer.spec.window = window, change(each); });
      };
      for (const HeadTerm& row : head_terms())
        with([&](Trial& each) { each.generated = row.term.feature; });
      // Each is per head on one of the two rounds, and shared on the other.
      for (const QueryTerm& row : query_terms()) {
        with([&](Trial& each) {
          each.generated = row.term.feature;
          if (window.has_value() == row.only_hides) each.per_head = row.term.feature;
        });
      }
      with([](Trial& each) {
        each.layer.kv_dtype = DType::fp8, each.layer.k_scale = 0.25, each.layer.v_scale = 0.5;
      });
    }
  }

  void positions() {
    constexpr int64_t far = (int64_t{1} << 32) + 3;
    for (const Spec& spec :
         {Spec{}, {.window = 3}, {.window = 40, .sink_tokens = 2}, {.local_block = 8}}) {
      for (const Lengths lengths :
           {Lengths{2, 1}, {1, 0}, {70, 5}, {3, 9, 0}, {20, 90, 31}, {9, 20, 17}, {3, 50, far}}) {
        add("positions", probe(spec, {lengths}));
      }
    }
    Trial sunk = trial({}, {{3, 1}});
    sunk.generated = ATTNLAB_SINK_LOGITS;
    add("positions", sunk);
  }

  void batches() {
    const std::vector<std::vector<Lengths>> batches{
        {{1, 2}, {1, 5}},
        {{3, 6}, {3, 8}},
        {{0, 0}, {1, 3}},
        {{1, 0}, {1, 3}},
        {{2, 9}, {0, 4}, {5, 5}},
        {{1, 200}, {40, 40}, {1, 1}, {70, 150}, {2, 17}},
        {{1, 16}, {1, 17}, {1, 15}, {1, 700}}};
    for (const std::optional<int64_t> window : Windows{std::nullopt, 4, 33}) {
      for (const std::vector<Lengths>& batch : batches) {
        add("batches", probe({.window = window}, batch));
        add("batches", sharp(trial({.window = window}, batch)));
      }
      Trial crowd = sharp(trial({.window = window}, {}));
      for (int64_t request = 0; request < 70; ++request)
        crowd.sequences.push_back({1, 1 + request * 7 % 45});
      add("batches", crowd);
    }
  }

  void caches() {
    if (!scope_.subject.paged) return;
    const auto on_cache = [&](CacheOptions cache, int64_t chunk, std::optional<int64_t> window) {
      Trial each = sharp(trial({.window = window}, {{9, 13}}));
      if (scope_.subject.batches) each.sequences.push_back({21, 55});
      each.layer.q_heads = 4, each.layer.kv_heads = 2;
      cache.seed = each.run.cache.seed, cache.filler = each.run.cache.filler;
      each.run.cache = cache, each.run.chunk = chunk;
      add("caches", each);
    };
    for (const int64_t page_size : {4, 1, 2, 3, 16, 32, 48, 256}) {
      on_cache({.page_size = page_size}, whole_chunk, std::nullopt);
      for (const CacheKind kind : {CacheKind::paged, CacheKind::contiguous, CacheKind::rotating}) {
        on_cache({.kind = kind, .page_size = page_size}, 1 + turn_ % 7, 2 + turn_ % 11);
      }
    }
    for (const Layout layout : {Layout::nhd, Layout::hnd, Layout::fused, Layout::layered}) {
      on_cache({.layout = layout}, 8, std::nullopt);
      on_cache({.layout = layout, .page_pad = 2048}, whole_chunk, std::nullopt);
      on_cache({.layout = layout, .token_pad = 8}, whole_chunk, std::nullopt);
      on_cache({.layout = layout, .page_size = 5, .token_pad = 3, .page_pad = 1}, 4, 7);
    }
    // K by token and V by head, with room for the widest dim.
    on_cache({.layout = Layout::custom,
              .k_strides = Strides{8192, 512, 256},
              .v_strides = Strides{9216, 256, 4608}},
             whole_chunk, std::nullopt);
  }

  void invariance() {
    for (const Twin twin : {Twin::repeat, Twin::page_order}) {
      for (const Lengths lengths : {Lengths{70, 130}, {1, 3000}}) {
        Trial each = trial({}, {lengths});
        each.twin = twin;
        add("invariance", each);
      }
    }
    for (const int64_t neighbours : {1, 3, 12}) {
      Trial each = trial({}, {{1, 2500}, {5, 300}});
      each.sequences.insert(each.sequences.end(), neighbours, {1, 900});
      each.run.kernel.batch_invariant = true;
      each.twin = Twin::alone;
      // Rounding to a coarse dtype could hide a difference, so this takes the finest.
      each.layer.dtype = each.layer.kv_dtype = *std::ranges::min_element(scope_.subject.dtypes);
      add("invariance", each);
    }
    for (const int64_t chunk : {1, 7, 16, 33}) {
      for (const std::optional<int64_t> window : Windows{std::nullopt, 24}) {
        Trial each = probe({.window = window}, {{70, 100}});
        each.run.chunk = chunk;
        add("invariance", each);
      }
    }
  }

  void real_sizes() {
    const auto add_clipped = [&](Trial each) {
      const int64_t most = scope_.subject.max_len;
      for (Lengths& lengths : each.sequences) {
        lengths = {std::min(lengths.q_len, most), std::min(lengths.kv_len, most)};
      }
      std::optional<int64_t>& window = each.layer.spec.window;
      if (window >= most) window = (most + 1) / 2;
      add("long", each);
    };
    for (const int64_t w :
         scope_.thorough() ? Sizes{1024, 2047, 2048, 4096, 8192} : Sizes{1024, 2047, 4096}) {
      for (const Lengths lengths : {Lengths{1, w}, {1, w + 905}, {4, w + 2}})
        add_clipped(probe({.window = w}, {lengths}));
    }
    add_clipped(probe({}, {{1100, 1100}}));
    add_clipped(probe({.window = 1024}, {{1100, 1100}}));
    add_clipped(probe({.window = 4096}, {{130, 8300}}));
    add_clipped(probe({.window = 4096}, {{1, 9000}, {3, 4098}, {1, 70}}));
    add_clipped(probe({.window = 4096, .sink_tokens = 4}, {{2, 9000}}));
    add_clipped(probe({.local_block = 8192}, {{3, 8194}}));
    for (const std::optional<int64_t> window : Windows{std::nullopt, 600}) {
      for (const bool alibi : {false, true}) {
        Trial each = trial({.window = window}, {{1, 5000}});
        each.values = alibi ? Values::mixed : Values::steady;
        each.generated = alibi ? ATTNLAB_ALIBI : ATTNLAB_SINK_LOGITS;
        add_clipped(each);
      }
    }
    add_clipped(sharp(trial({}, {{1, 20'000}})));
    add_clipped(probe({.window = 4096}, {{3, 32'770}}));
    add_clipped(probe({.window = 32'768}, {{2, 33'000}}));
    add_clipped(probe({.window = 4096}, {{3, 65'538}}));
    add_clipped(probe({}, {{1, 65'600}}));
    if (!scope_.thorough()) return;
    add_clipped(probe({.window = 4096}, {{4200, 4200}}));
    add_clipped(probe({.window = 65'536}, {{40, 131'100}}));
    add_clipped(sharp(trial({}, {{1, 131'100}})));
  }

  /// Pages so far apart that the last live one lies past element 2^31, or 2^32. They are full,
  /// since such a cache is too large to be filled with poison.
  void offsets() {
    if (!scope_.subject.paged) return;
    for (const int64_t pages : scope_.thorough() ? Sizes{3, 5} : Sizes{3}) {
      for (const int64_t q_len : {1, 40}) {
        Trial each = sharp(trial({}, {{q_len, pages * 16}}));
        each.layer.dtype = each.layer.kv_dtype = *std::ranges::max_element(scope_.subject.dtypes);
        each.run.cache.layout = Layout::fused;
        each.run.cache.page_pad = int64_t{1} << 30;
        add("offsets", each);
      }
    }
  }

 private:
  Trial trial(const Spec& spec, std::vector<Lengths> sequences) {
    Trial each = scope_.base(turn_++);
    each.layer.spec = spec;
    each.sequences = std::move(sequences);
    return each;
  }

  Trial probe(const Spec& spec, std::vector<Lengths> sequences) {
    Trial each = trial(spec, std::move(sequences));
    each.scores = Scores::equal;
    each.values = Values::probe;
    return each;
  }

  static Trial sharp(Trial each) {
    each.scores = Scores::sharp;
    return each;
  }

  /// A tiny case, a prefill and a decode, each as a probe and with random data.
  template <class Change>
  void on_three_sizes(const Change& change) {
    for (const Lengths lengths : {Lengths{6, 7}, {70, 100}, {1, 300}}) {
      Trial data = trial({}, {lengths});
      change(data);
      if (data.layer.spec.softcap > 1) data.scores = Scores::sharp;
      add("options", data);
      Trial exact = probe({}, {lengths});
      change(exact);
      if (!exact.layer.converts_kv()) add("options", exact);
    }
  }

  /// The thorough level takes every trial in every dtype.
  void add(const char* group, Trial each) {
    offer_(group, each);
    if (!scope_.thorough() || each.run.cache.page_pad > INT16_MAX) return;
    for (const DType dtype : scope_.subject.dtypes) {
      if (each.layer.kv_dtype == each.layer.dtype) each.layer.kv_dtype = dtype;
      each.layer.dtype = dtype;
      offer_(group, each);
    }
  }

  const Scope& scope_;
  const Offer& offer_;
  int64_t turn_ = 0;
};

}  // namespace

void design_trials(const Scope& scope, const Offer& offer) {
  TrialDesign design(scope, offer);
  design.windows();
  design.shapes();
  design.options();
  design.positions();
  design.batches();
  design.caches();
  design.values();
  design.edges();
  design.invariance();
  design.real_sizes();
  design.offsets();
}

}  // namespace attnlab::conformance

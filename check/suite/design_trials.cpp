// The groups that follow a rule of their own: lengths on both sides of an edge, each option against
// each class of keys, and each axis past 2^16. They use plain shapes, so they need few variants.
#include <algorithm>

#include "check/suite/factors.h"
#include "check/suite/suite.h"
#include "core/support/random.h"

namespace attnlab::conformance {
namespace {

using Sizes = std::vector<int64_t>;
using Window = std::optional<int64_t>;
using Windows = std::vector<Window>;
using Batch = std::vector<Lengths>;

constexpr int64_t past_16_bits = 65'540;

/// Each member function is one group.
class TrialDesign {
 public:
  TrialDesign(const Scope& scope, const Offer& offer) : scope_(scope), offer_(offer) {}

  void windows() {
    Windows sizes = scope_.quick() ? Windows{2, 17} : Windows{2, 1, 17, 128};
    if (scope_.thorough())
      sizes.insert(sizes.end(),
                   {3, 4, 7, 8, 15, 16, 31, 32, 33, 63, 64, 65, 127, 129, 255, 256, 257, 512});
    for (const Lengths lengths : {Lengths{1, 1}, {3, 3}, {2, 3}, {1, 5}, {5, 40}})
      add("window", as_probe(plain({}, {lengths})));
    for (const Window window : unless_pinned(sizes)) {
      const int64_t w = window.value_or(8);
      for (const Lengths lengths :
           {Lengths{w + 1, w + 1}, {1, w}, {1, w + 1}, {3, w + 5}, {w + 3, 3 * w + 4}})
        add("window", as_probe(plain(window, {lengths})));
      add("window", plain(window, {{2, 2 * w + 3}}));
    }
  }

  /// Lengths cost no compilation, so each option meets a decode and a chunk at every class of keys.
  void options_at_every_length() {
    const std::vector<Setter> options = each_option();
    const Sizes chunks{6, 33, 17, 64, 70};
    for (const Sizes& keys : key_classes(scope_)) {
      for (size_t turn = 0; turn < 2 * options.size(); ++turn) {
        const int64_t kv_len = keys[(turn + turn / keys.size()) % keys.size()];
        const int64_t chunk =
            std::min({chunks[turn / 2 % chunks.size()], kv_len, kv_len > 9000 ? 9 : kv_len});
        Draft draft{plain({}, {{turn % 2 == 0 ? 1 : chunk, kv_len}})};
        options[turn / 2](draft);
        add_both(keys.back() > 1000 ? "long" : "options", draft.trial);
      }
    }
  }

  /// An option's path may have a softmax of its own.
  void options_on_every_kind_of_data() {
    for (const Setter& option : each_option()) {
      for (const Setter& kind : each_kind_of_data()) {
        Draft draft{plain({}, {{20, 70}})};
        option(draft), kind(draft);
        add("values", draft.trial);
      }
    }
  }

  void positions() {
    constexpr int64_t far = (int64_t{1} << 32) + 3;
    std::vector<Spec> specs{{}, {.window = 2}};
    if (scope_.quick()) specs = {{}};
    for (const ScalarTerm& row : scalar_terms()) {
      if (!row.shapes_mask() || row.examples.empty() || scope_.quick()) continue;
      Layer layer;
      row.turn_on(layer, row.examples[0]);
      specs.push_back(layer.spec);
    }
    for (const Spec& spec : specs) {
      for (const Lengths lengths :
           {Lengths{2, 1}, {1, 0}, {70, 5}, {3, 9, 0}, {20, 90, 31}, {9, 20, 17}, {3, 50, far}}) {
        Trial each = as_probe(plain({}, {lengths}));
        each.layer.spec = spec;
        add("positions", each);
      }
    }
    for (const HeadTerm& row : head_terms()) {
      Trial each = plain({}, {{3, 1}});
      each.generated = row.term.feature;
      if (!scope_.quick()) add("positions", each);
    }
  }

  /// Each kind of padding, in short lists and in those of 2,048 entries, and in strided pages.
  void lists() {
    using enum ListStyle::Padding;
    for (const bool extra : {false, true}) {
      for (const int64_t slots : scope_.quick() ? Sizes{140} : Sizes{140, 16, 2048}) {
        for (const ListStyle::Padding padding : {none, last, first, inside, alone}) {
          for (const Lengths lengths : {Lengths{1, slots * 3 / 2}, {3, slots * 9 / 8}, {3, 21}}) {
            Trial each = clipped(plain({}, {lengths}));
            Drawn& drawn = each.layer.drawn;
            (extra ? drawn.extra_top_k : drawn.top_k) = slots;
            if (extra) drawn.extra_ratio = 1;
            each.lists.padding = padding;
            each.run.cache.page_pad = lengths.q_len == 1 ? 0 : 64;
            if (scope_.has(extra ? ATTNLAB_EXTRA_KEYS : ATTNLAB_INDICES)) add_both("lists", each);
          }
        }
      }
    }
  }

  /// A draft's depth shows only through a window or ALiBi, and a span's reach through a window.
  void trees_and_spans() {
    for (const bool tree : {true, false}) {
      for (const Window window : unless_pinned({{}, 2, 17})) {
        for (const Lengths lengths : {Lengths{4, 4}, {7, 30}, {40, 100}}) {
          Trial each = plain(window, {lengths});
          (tree ? each.layer.drawn.tree : each.layer.drawn.span) = tree ? 2 : 20;
          if (scope_.has(tree ? ATTNLAB_TREE : ATTNLAB_SPANS)) add_both("lists", each);
        }
      }
    }
  }

  void batches() {
    const std::vector<Batch> batches{
        {{1, 2}, {1, 5}},         {{3, 6}, {3, 8}},
        {{0, 0}, {1, 3}},         {{1, 0}, {1, 3}},
        {{2, 9}, {0, 4}, {5, 5}}, {{1, 200}, {40, 40}, {1, 1}, {70, 150}, {2, 17}}};
    for (const Window window : {Window{}, Window{2}, Window{17}}) {
      for (const Batch& batch : batches) add_both("batches", plain(window, batch));
    }
  }

  /// Decodes whose lengths, or whose windows' first keys, lie on both sides of a page, tile or
  /// split.
  void straddling_batches() {
    for (const Window window : unless_pinned({{}, 17, 128, 1024})) {
      for (const int64_t edge : {16, 64, 256, 512, 1024, 2048, 4096}) {
        for (const int64_t at : {edge, edge + window.value_or(0)}) {
          if (at <= window.value_or(1) - 1) continue;
          add_both(at > 1000 ? "long" : "batches",
                   plain(window, {{1, at}, {1, at + 1}, {1, at - 1}, {1, at / 3}}));
        }
      }
    }
  }

  void caches() {
    const auto on_cache = [&](CacheOptions cache, int64_t chunk, Window window) {
      Trial each = plain(window, {{9, 13}});
      if (scope_.subject.batches) each.sequences.push_back({21, 55});
      each.layer.q_heads = 4, each.layer.kv_heads = 2;
      cache.seed = each.run.cache.seed, cache.filler = each.run.cache.filler;
      each.run.cache = cache, each.run.chunk = chunk;
      if (cache.layout == Layout::custom) {
        go_round(each);
        scope_.pin(each);
        if (!scope_.is_pinned("layout")) set_custom_strides(each);
      }
      add("caches", each);
    };
    for (const int64_t page_size : {16, 3}) {
      for (const CacheKind kind : {CacheKind::paged, CacheKind::contiguous, CacheKind::rotating}) {
        for (const int64_t chunk : {1, 4, 7})
          on_cache({.kind = kind, .page_size = page_size}, chunk, 7);
      }
    }
    for (const Layout layout :
         {Layout::nhd, Layout::hnd, Layout::fused, Layout::layered, Layout::custom}) {
      on_cache({.layout = layout}, 8, 7);
      on_cache({.layout = layout, .page_pad = 2048}, whole_chunk, 7);
      on_cache({.layout = layout, .token_pad = 8}, whole_chunk, 7);
      on_cache({.layout = layout, .page_size = 3, .token_pad = 3, .page_pad = 1}, 4, 7);
    }
  }

  /// Every kind of data in every dtype, on a chunk and on a long decode. `quick` has one chunk.
  void values() {
    const std::vector<Setter> kinds = each_kind_of_data();
    const std::span<const DType> dtypes = scope_.subject.dtypes;
    for (const DType dtype : scope_.quick() ? dtypes.first(1) : dtypes) {
      for (const Setter& kind : kinds) {
        for (const Lengths lengths :
             {Lengths{20, 70}, {130, 300}, {1, 1500}, {2, 4200}, {1, 16'500}}) {
          if (scope_.quick() && lengths.kv_len > 70) break;
          Draft draft{plain(lengths.kv_len == 70 ? Window{17} : Window{}, {lengths})};
          kind(draft);
          go_round(draft.trial);
          if (!scope_.quick()) set_dtype(draft.trial.layer, dtype);
          offer_("values", draft.trial, Essential::no);
        }
      }
    }
  }

  void edges() {
    Sizes tiles{8, 16, 32, 64, 128, 256, 512, 1024};
    if (scope_.thorough()) tiles.insert(tiles.end(), {24, 48, 96, 112, 176, 192, 384, 2048, 4096});
    for (const int64_t tile : tiles) {
      for (const int64_t n : {tile - 1, tile, tile + 1}) {
        add_both("edges", plain({}, {{1, n}}));
        add_both("edges", plain({}, {{std::min<int64_t>(n, 5), n}}));
        if (tile > (scope_.thorough() ? 1024 : 512)) continue;
        add_both("edges", plain({}, {{n, n}}));
        add_both("edges", plain(tile > 64 ? 128 : tile > 16 ? 17 : 2, {{n, n + tile}}));
      }
    }
  }

  void invariance() {
    const int64_t long_row = std::min<int64_t>(scope_.quick() ? 300 : 3000, scope_.subject.max_len);
    for (const Twin twin : {Twin::repeat, Twin::page_order}) {
      for (const Lengths lengths : {Lengths{70, 130}, {1, long_row}}) {
        Trial each = with_data(plain({}, {lengths}), Scores::normal, Values::mixed);
        each.twin = twin;
        add("invariance", each);
      }
    }
    for (const int64_t neighbours : {1, 3, 12}) {
      Trial each = with_data(plain({}, {{1, long_row * 5 / 6}, {5, long_row / 10}}), Scores::normal,
                             Values::mixed);
      each.sequences.insert(each.sequences.end(), neighbours, {1, long_row * 3 / 10});
      each.run.kernel.batch_invariant = true;
      each.twin = Twin::alone;
      go_round(each);
      // Rounding to a coarse dtype could hide a difference, so this takes the finest.
      set_dtype(each.layer, *std::ranges::min_element(scope_.subject.dtypes));
      offer_("invariance", each, Essential::no);
    }
    for (const int64_t chunk : scope_.quick() ? Sizes{} : Sizes{1, 7, 16, 33}) {
      for (const Window window : {Window{}, Window{17}}) {
        Trial each = as_probe(plain(window, {{70, 100}}));
        each.run.chunk = chunk;
        add("invariance", each);
      }
    }
  }

  void long_windows() {
    for (const Window window : unless_pinned(
             scope_.thorough() ? Windows{1024, 2047, 2048, 4096, 8192} : Windows{1024, 4096})) {
      const int64_t w = window.value_or(1024);
      for (const Lengths lengths :
           {Lengths{1, w}, {1, w + 1}, {1, w + 905}, {4, w + 2}, {130, 2 * w + 108}})
        add_both("long", clipped(plain(window, {lengths})));
    }
    add_both("long", clipped(plain({}, {{1100, 1100}})));
    add_both("long", clipped(plain(1024, {{1100, 1100}})));
    if (scope_.thorough()) add_both("long", clipped(plain(4096, {{4200, 4200}})), Essential::yes);
  }

  /// Each axis past 2^15 and 2^16, where the others can be tiny.
  void extremes() {
    const auto add_extreme = [&](const Trial& each) { add("extremes", each, Essential::yes); };
    add_extreme(as_probe(plain(past_16_bits, {{2, past_16_bits + 300}})));
    add_extreme(as_probe(plain({}, {{1, 32'770}})));
    add_extreme(as_probe(plain({}, {{1, past_16_bits}})));
    add_extreme(plain({}, {{1, past_16_bits}}));
    if (scope_.thorough())
      add_both("extremes", plain({}, {{2, longest_at(Level::thorough)}}), Essential::yes);
    for (const ScalarTerm& row : scalar_terms()) {
      if (row.examples.empty()) continue;
      for (const Lengths lengths : {Lengths{9, past_16_bits - 1}, {2, past_16_bits + 300}}) {
        Trial each = as_probe(plain({}, {lengths}));
        row.turn_on(each.layer, row.examples[0]);
        if (int64_t* value = row.integer(each.layer)) *value = past_16_bits, add("extremes", each);
      }
    }
    many_queries_and_requests();
    if (!scope_.subject.paged) return;
    Trial one_page = plain({}, {{1, past_16_bits + 300}});
    one_page.run.cache.page_size = past_16_bits;
    if (!scope_.is_pinned("page_size")) add("extremes", one_page);
    for (const int64_t spare : {int64_t{32'768}, past_16_bits}) {
      Trial each = on_smallest_pages(plain({}, {{5, 40}}));
      each.run.cache.spare_pages = spare;
      add_extreme(each);
    }
  }

 private:
  Trial plain(Window window, Batch sequences) {
    Trial each = scope_.base(turn_++);
    each.layer.spec.window = window;
    each.sequences = std::move(sequences);
    return each;
  }

  /// The first is none.
  std::vector<Setter> each_option() const {
    std::vector<Setter> options{[](Draft&) {}};
    for (const Window window : unless_pinned({17, 1024}))
      options.emplace_back([window](Draft& draft) { draft.trial.layer.spec.window = window; });
    for (const Factor& factor : factors_) {
      if (factor.kind != Factor::Kind::option) continue;
      for (const ValueClass& each : std::span(factor.classes).subspan(1))
        options.push_back(each.values[0]);
    }
    return options;
  }

  std::vector<Setter> each_kind_of_data() const {
    std::vector<Setter> kinds{[](Draft& draft) { draft.trial.scores = Scores::normal; }};
    for (const ValueClass& each : std::ranges::find(factors_, "data", &Factor::name)->classes)
      kinds.insert(kinds.end(), each.values.begin(), each.values.end());
    return kinds;
  }

  /// The user's windows, if there are any, since lengths are chosen to suit the window.
  Windows unless_pinned(Windows usual) const {
    if (!scope_.is_pinned("window")) return usual;
    Windows pinned;
    for (const Pin& pin : scope_.pins) {
      for (const Pin::Choice& choice : pin.choices) {
        Trial trial = scope_.base(0);
        choice.apply(trial);
        scope_.pin(trial);
        if (std::ranges::count(pinned, trial.layer.spec.window) == 0)
          pinned.push_back(trial.layer.spec.window);
      }
    }
    return pinned;
  }

  Trial clipped(Trial each) const {
    const int64_t most = scope_.subject.max_len;
    for (Lengths& lengths : each.sequences)
      lengths = {std::min(lengths.q_len, most), std::min(lengths.kv_len, most)};
    Window& window = each.layer.spec.window;
    if (window >= most) window = (most + 1) / 2;
    return each;
  }

  Trial on_smallest_pages(Trial each) const {
    each.run.cache.page_size = 1;
    return each;
  }

  /// More queries than keys need features. With as many keys, the scores alone would take 16 GiB.
  void many_queries_and_requests() {
    if (scope_.subject.max_len < past_16_bits) return;
    Trial crossing = plain({}, {{past_16_bits, 3}});
    crossing.layer.spec.causal = false;
    add("extremes", crossing, Essential::yes);
    add("extremes", plain({}, {{past_16_bits, 3, 0}}), Essential::yes);
    if (!scope_.subject.batches) return;
    Trial crowd = on_smallest_pages(plain({}, {}));
    for (int64_t request = 0; request < past_16_bits; ++request)
      crowd.sequences.push_back({1, request % 4 == 3 ? 2 : 1});
    add("extremes", crowd, Essential::yes);
  }

  /// Goes round the subject's dtypes and dims, but gives trials that are alike in all else the
  /// same.
  void go_round(Trial& each) const {
    scope_.pin(each);
    const auto features = static_cast<int64_t>(features_of(each.layer) | each.generated);
    const int64_t window = each.layer.spec.window.value_or(0);
    const Layer turn =
        scope_.base(features == 0 ? 0 : Random{features, window}.below(1 << 20)).layer;
    set_dtype(each.layer, turn.dtype);
    if (!scope_.is_pinned("head_dim")) set_dim(each.layer, turn.head_dim);
  }

  /// The thorough level takes every trial in every dtype.
  void add(const char* group, Trial each, Essential essential = Essential::no) {
    go_round(each);
    offer_(group, each, essential);
    if (!scope_.thorough()) return;
    for (const DType dtype : scope_.subject.dtypes) {
      set_dtype(each.layer, dtype);
      offer_(group, each, essential);
    }
  }

  void add_both(const char* group, const Trial& each, Essential essential = Essential::no) {
    // Small cases keep their probes plain, so that a first failure is easy to read.
    add(group, each.longest_kv_len() > 520 ? as_probe_by_row(each) : as_probe(each), essential);
    add(group, each, essential);
  }

  const Scope& scope_;
  const Offer& offer_;
  const std::vector<Factor> factors_ = make_factors(scope_);
  int64_t turn_ = 0;
};

}  // namespace

void design_trials(const Scope& scope, const Offer& offer) {
  TrialDesign design(scope, offer);
  design.windows();
  design.positions();
  design.invariance();
  design.values();
  if ((scope.subject.features & later_terms) != 0) design.lists(), design.trees_and_spans();
  if (scope.quick()) return;
  design.options_at_every_length();
  design.batches();
  design.straddling_batches();
  if (scope.subject.paged) design.caches();
  design.edges();
  design.long_windows();
  design.extremes();
  design.options_on_every_kind_of_data();
}

}  // namespace attnlab::conformance

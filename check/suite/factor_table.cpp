// docs/check.md lists these classes.
#include <algorithm>

#include "check/suite/factors.h"

namespace attnlab::conformance {
namespace {

using Heads = std::pair<int64_t, int64_t>;

template <class T>
struct Listed {
  std::string name;
  std::vector<T> values;
};

using ListedSizes = std::vector<Listed<int64_t>>;

const std::vector<Listed<Heads>> head_classes{
    {"one KV head", {{2, 1}, {1, 1}, {5, 1}, {3, 1}, {8, 1}, {7, 1}, {6, 1}, {12, 1}, {16, 1}}},
    {"a few ungrouped heads", {{2, 2}, {3, 3}, {6, 6}, {4, 4}}},
    {"groups of 2 to 4", {{4, 2}, {6, 2}, {12, 3}, {8, 2}, {9, 3}, {8, 4}, {16, 4}}},
    {"groups of 5 to 8",
     {{16, 2}, {14, 2}, {10, 2}, {24, 3}, {12, 2}, {18, 3}, {28, 4}, {25, 5}, {32, 4}}},
    {"groups of 12 to 24", {{34, 2}, {48, 2}, {32, 2}, {24, 2}, {36, 3}, {48, 3}, {60, 3}}},
    {"8 or more KV heads",
     {{32, 8}, {12, 12}, {18, 9}, {32, 16}, {40, 10}, {56, 8}, {54, 18}, {32, 32}, {40, 40}}},
    {"64 or more heads",
     {{128, 8},
      {64, 8},
      {128, 1},
      {64, 64},
      {71, 1},
      {120, 1},
      {128, 2},
      {96, 12},
      {120, 20},
      {120, 40},
      {128, 64},
      {128, 128}}}};

const ListedSizes dim_classes{{"dims to 32", {32, 16, 24, 8}},
                              {"dims between powers of two", {80, 96, 40, 72, 100, 112}},
                              {"dim 128", {128}},
                              {"dims to 256", {256, 192, 160}},
                              {"dims past 256", {576, 512, 320}}};

const ListedSizes window_classes{{"windows to 4", {2, 3, 4}},
                                 {"windows to 33", {17, 16, 7, 32, 33}},
                                 {"windows to 129", {128, 64, 63, 65, 127, 129}},
                                 {"windows to 1,024", {512, 256, 255, 257, 1023, 1024}},
                                 {"windows to 8,192", {2047, 2048, 4096, 8192}}};

const ListedSizes page_classes{
    {"pages of 16", {16}},     {"pages of 1", {1}},
    {"pages to 8", {4, 2, 8}}, {"pages of other sizes", {3, 48, 5}},
    {"pages to 64", {32, 64}}, {"pages to 1,024", {128, 256, 528, 1024}}};

const ListedSizes query_classes{{"a decode", {1}},
                                {"2 to 8 queries", {2, 3, 5, 4, 8}},
                                {"16 to 65 queries", {17, 64, 31, 16, 33, 65}},
                                {"127 to 257 queries", {129, 256, 127, 200, 128, 257}},
                                {"513 to 1,025 queries", {600, 1024, 513, 1025}},
                                {"thousands of queries", {2049, 2300, 4097}}};

const ListedSizes listed_keys{
    {"15 to 70 keys", {65, 33, 17, 64, 15, 47, 32, 63, 70}},
    {"1 to 9 keys", {2, 7, 3, 1, 9}},
    {"100 to 520 keys", {257, 129, 300, 511, 256, 100, 513, 520}},
    {"1,000 to 3,000 keys", {1025, 2049, 1500, 2047, 1024, 3000}},
    {"4,097 to 40,000 keys", {8193, 5000, 16'400, 12'288, 4097, 8191, 40'000}},
    {"keys past 2^16", {65'537, 66'111, 65'600, 70'000}}};
constexpr size_t quick_key_classes = 3;

const ListedSizes batch_classes{{"one request", {1}},
                                {"2 or 3 requests", {2, 3}},
                                {"5 to 9 requests", {8, 5, 9}},
                                {"17 to 70 requests", {33, 17, 70}},
                                {"hundreds of requests", {257, 130, 300, 1100}}};

const std::vector<Listed<const char*>> described_formats{
    {"custom",
     {"element=fp8;group=32;scale=e8m0;rule=stored", "element=int4;group=16;scale=bf16;place=apart",
      "element=uint8;group=16;scale=f16;place=before;rule=range"}}};

/// The first class that loses a value gets the limit in its place.
ListedSizes up_to(ListedSizes classes, int64_t limit) {
  bool replaced = false;
  for (Listed<int64_t>& each : classes) {
    if (std::erase_if(each.values, [&](int64_t value) { return value > limit; }) == 0) continue;
    if (!std::exchange(replaced, true) && limit > 0) each.values.push_back(limit);
  }
  std::erase_if(classes, [](const Listed<int64_t>& each) { return each.values.empty(); });
  return classes;
}

ListedSizes keys_within(const Scope& scope) {
  ListedSizes classes = listed_keys;
  if (scope.quick()) classes.resize(quick_key_classes);
  return up_to(classes, scope.subject.max_len);
}

template <class T, class Set>
std::vector<ValueClass> classes_of(const std::vector<Listed<T>>& listed, Set set) {
  std::vector<ValueClass> classes;
  for (const Listed<T>& each : listed) {
    ValueClass& made = classes.emplace_back(ValueClass{each.name});
    for (const T& value : each.values)
      made.values.emplace_back([set, value](Draft& draft) { set(draft, value); });
  }
  return classes;
}

ValueClass unchanged(const std::string& name) {
  return {name, {[](Draft&) {}}};
}

Presence active_if(bool condition) { return condition ? Presence::active : Presence::idle; }

/// For a factor whose first class is a term that is off.
auto presence_of(const ScalarTerm& row) {
  return [&row](const Draft& draft, size_t index) {
    if (row.is_on(draft.trial.layer) != (index > 0)) return Presence::absent;
    return active_if(index == 0 || draft.trial.is_in_effect(row));
  };
}

/// A latent layer comes first with a narrower V, and then with one that is the whole key.
std::vector<Setter> examples_of(const ScalarTerm& row) {
  std::vector<Setter> values;
  if (row.term.feature == ATTNLAB_LATENT)
    values.emplace_back(
        [](Draft& d) { d.trial.layer.latent = true, narrow_values(d.trial.layer); });
  for (const std::string& text : row.examples)
    values.emplace_back([&row, &text](Draft& d) { row.turn_on(d.trial.layer, text); });
  return values;
}

void set_tensor_scales(Draft& draft) {
  draft.trial.layer.k_scale = 0.25;
  draft.trial.layer.v_scale = 2;
}

class FactorTable {
 public:
  explicit FactorTable(const Scope& scope) : scope_(scope), subject_(scope.subject) {}

  std::vector<Factor> all() && {
    add_shapes();
    add_windows();
    add_options();
    add_lists();
    add_lengths();
    if (subject_.batches) add_batches();
    if (subject_.paged) add_caches();
    add_padding();
    add_contract();
    add_data();
    return std::move(factors_);
  }

 private:
  using Kind = Factor::Kind;

  /// A factor that is named like a pinned axis is left out.
  void add(Factor factor) {
    if (!scope_.is_pinned(factor.name)) factors_.push_back(std::move(factor));
  }

  void add_shapes() {
    std::vector<Listed<DType>> dtypes;
    for (const DType dtype : subject_.dtypes) dtypes.push_back({to_text(dtype), {dtype}});
    add({"dtype", Kind::shape,
         classes_of(dtypes, [](Draft& d, DType dtype) { set_dtype(d.trial.layer, dtype); })});
    if (!scope_.is_pinned("q_heads") || !scope_.is_pinned("kv_heads")) {
      add({"heads", Kind::shape, classes_of(head_classes, [](Draft& d, const Heads& heads) {
             std::tie(d.trial.layer.q_heads, d.trial.layer.kv_heads) = heads;
           })});
    }
    ListedSizes dims;
    for (const int64_t dim : subject_.head_dims)
      dims.push_back({fmt::format("dim {}", dim), {dim}});
    if (dims.empty()) {
      dims = dim_classes;
      for (Listed<int64_t>& each : dims) std::ranges::replace(each.values, scope_.usual_dim, 64);
      dims.insert(dims.begin(), {"the usual dim", {scope_.usual_dim}});
    }
    add({"head_dim", Kind::shape,
         classes_of(dims, [](Draft& d, int64_t dim) { set_dim(d.trial.layer, dim); })});
    if (!subject_.paged) return;
    add({"page_size", Kind::shape, classes_of(page_classes, [](Draft& d, int64_t size) {
           d.trial.run.cache.page_size = size;
         })});
  }

  void add_windows() {
    if (!scope_.has(ATTNLAB_WINDOW)) return;
    const int64_t longest = std::min(subject_.max_len, longest_at(scope_.level));
    Factor windows{"window", Kind::shape,
                   classes_of(up_to(window_classes, longest * 3 / 4),
                              [](Draft& d, int64_t keys) { d.trial.layer.spec.window = keys; }),
                   presence_of(scalar_term("window")), true};
    windows.classes.insert(windows.classes.begin(), unchanged("no window"));
    add(windows);
  }

  void add_option(const Term& term, std::vector<Setter> values,
                  std::function<Presence(const Draft&, size_t)> presence = {}) {
    if (!scope_.has(term.feature) || values.empty() || scope_.is_pinned(term.feature_name)) return;
    add({term.name,
         Kind::option,
         {unchanged("no " + term.name), {term.phrase, std::move(values)}},
         std::move(presence),
         term.name == "top_k" || term.name == "extra_ratio"});
  }

  void add_options() {
    for (const ScalarTerm& row : scalar_terms()) {
      if (row.term.name == "kv_dtype") {
        add_formats(row);
      } else {
        add_option(row.term, examples_of(row), presence_of(row));
      }
    }
    const auto generate = [](Features feature, Features per_head) -> Setter {
      return [=](Draft& d) { d.trial.generated |= feature, d.trial.per_head |= per_head; };
    };
    for (const HeadTerm& row : head_terms()) add_option(row.term, {generate(row.term.feature, 0)});
    for (const QueryTerm& row : key_terms()) {
      const Features feature = row.term.feature;
      add_option(row.term, {generate(feature, 0), generate(feature, feature)});
    }
    if (pinned_features(scope_) & ATTNLAB_LATENT) {
      add_option({"v_dim", "a v_dim below head_dim"},
                 {[](Draft& d) { narrow_values(d.trial.layer); }});
      return;
    }
    add_option({"v_dim", "a v_dim other than head_dim", ATTNLAB_V_DIM},
               {[](Draft& d) { narrow_values(d.trial.layer); },
                [](Draft& d) { d.trial.layer.v_dim = d.trial.layer.head_dim + 24; }});
  }

  /// A class for fp8, one for each format that the subject names, and one for those of users.
  void add_formats(const ScalarTerm& row) {
    if (scope_.is_pinned(row.term.name)) {
      if (!scope_.is_pinned("v_scale"))
        add({"k_scale", Kind::option, {unchanged("no scales"), {"scales", {set_tensor_scales}}}});
      return;
    }
    Factor factor{
        row.term.name, Kind::option, {unchanged("no " + row.term.name)}, presence_of(row)};
    if (scope_.has(row.term.feature)) factor.classes.push_back({row.term.phrase, examples_of(row)});
    for (const NamedFormat& named : named_formats()) {
      if (!scope_.has(named.feature)) continue;
      const auto on_format = [&named](Draft& d) { set_format(d.trial.layer, named.format); };
      ValueClass& each = factor.classes.emplace_back(ValueClass{named.name, {on_format}});
      if (!named.format.has_tensor_scale()) continue;
      each.values.emplace(each.values.begin(),
                          [on_format](Draft& d) { on_format(d), set_tensor_scales(d); });
    }
    if (scope_.has(custom_format)) {
      factor.classes.push_back(classes_of(described_formats, [](Draft& d, const char* fields) {
        from_text(fields, d.trial.layer.kv_dtype);
      })[0]);
    }
    if (factor.classes.size() > 1) add(std::move(factor));
  }

  /// An axis that the user gave a list for has a class for each value.
  void add_lists() {
    for (const Pin* list : scope_.lists()) {
      const Pin& pin = *list;
      const AxisGroup group = find_axis(pin.axis).group;
      const bool of_layer = group <= AxisGroup::attention;
      Factor factor{pin.axis, of_layer || pin.axis == "page_size" ? Kind::shape : Kind::runtime};
      for (const Pin::Choice& choice : pin.choices)
        factor.classes.push_back(
            {pin.axis + " " + choice.text, {[&choice](Draft& d) { choice.apply(d.trial); }}});
      if (group == AxisGroup::attention) {
        factor.presence = [&row = scalar_term(pin.axis)](const Draft& d, size_t) {
          return active_if(!row.is_on(d.trial.layer) || d.trial.is_in_effect(row));
        };
      }
      factors_.push_back(std::move(factor));
    }
  }

  void add_lengths() {
    const int64_t longest = std::min(subject_.max_len, longest_at(scope_.level));
    add({"queries",
         Kind::runtime,
         classes_of(up_to(query_classes, longest),
                    [](Draft& d, int64_t count) { d.queries = count; }),
         {},
         true});

    // Behind a short window a long sequence is a short row, which would not reach its code.
    const bool mask_is_fixed = scope_.is_pinned("window") || scope_.is_pinned("local_block");
    const auto presence = [mask_is_fixed](const Draft& d, size_t) {
      if (d.keys > 0 && d.keys < d.queries) return Presence::absent;
      return active_if(mask_is_fixed || d.keys <= 520 || 4 * d.trial.most_visible_keys() >= d.keys);
    };
    Factor keys{"keys", Kind::runtime,
                classes_of(keys_within(scope_), [](Draft& d, int64_t count) { d.keys = count; }),
                presence, true};
    keys.classes.insert(keys.classes.begin() + 1, unchanged("a whole prompt"));
    add(keys);

    if (!scope_.has(ATTNLAB_Q_OFFSET)) return;
    std::vector<Listed<Placement>> placements{{"queries at the end", {Placement::at_the_end}},
                                              {"earlier queries", {Placement::earlier}}};
    if (scope_.has(ATTNLAB_EMPTY_ROWS))
      placements.push_back(
          {"queries outside the keys", {Placement::past_the_keys, Placement::before_the_keys}});
    add({"placement", Kind::runtime,
         classes_of(placements, [](Draft& d, Placement placement) { d.placement = placement; }),
         [](const Draft& d, size_t index) { return active_if(index != 1 || d.keys > d.queries); }});
  }

  void add_batches() {
    // max_len is how users keep a slow subject's cases small, so it limits a batch as well.
    add({"requests",
         Kind::runtime,
         classes_of(up_to(batch_classes, std::max<int64_t>(subject_.max_len, 70)),
                    [](Draft& d, int64_t count) { d.requests = count; }),
         {},
         true});
    const std::vector<Listed<Mix>> mixes{
        {"ragged lengths", {Mix::ragged}},
        {"equal lengths", {Mix::alike}},
        {"lengths around an edge", {Mix::straddling}},
        {"decodes beside another request", {Mix::decodes, Mix::beside_a_long_decode}},
        {"idle requests", {Mix::with_idle}}};
    add({"mix", Kind::runtime, classes_of(mixes, [](Draft& d, Mix mix) { d.mix = mix; }),
         [](const Draft& d, size_t) {
           return d.requests > 1 ? Presence::active : Presence::absent;
         }});
  }

  template <class T>
  void add_cache_factor(const std::string& name, T CacheOptions::*field,
                        const std::vector<Listed<T>>& listed) {
    add({name, Kind::runtime,
         classes_of(listed, [field](Draft& d, T value) { d.trial.run.cache.*field = value; })});
  }

  void add_caches() {
    add_cache_factor("cache", &CacheOptions::kind,
                     {{"a paged cache", {CacheKind::paged}},
                      {"a contiguous cache", {CacheKind::contiguous}},
                      {"a rotating cache", {CacheKind::rotating}}});
    add_cache_factor("layout", &CacheOptions::layout,
                     {{"nhd", {Layout::nhd}},
                      {"hnd", {Layout::hnd}},
                      {"fused", {Layout::fused}},
                      {"layered", {Layout::layered}},
                      {"custom strides", {Layout::custom}}});
    add_cache_factor("token_pad", &CacheOptions::token_pad,
                     {{"dense tokens", {0}}, {"padded tokens", {8, 24}}});
    add_cache_factor("page_pad", &CacheOptions::page_pad,
                     {{"dense pages", {0}}, {"padded pages", {64, 8, 2048}}});
    add_cache_factor("page ids", &CacheOptions::spare_pages,
                     {{"small page ids", {0}}, {"page ids past 2^15", {32'800, 65'600}}});
    add({"chunk", Kind::runtime,
         classes_of<int64_t>({{"one step", {1}}, {"several steps", {3, 2, 7}}},
                             [](Draft& d, int64_t steps) { d.steps = steps; })});
  }

  void add_padding() {
    if (!scope_.has(ATTNLAB_INDICES) && !scope_.has(ATTNLAB_EXTRA_KEYS)) return;
    using enum ListStyle::Padding;
    const std::vector<Listed<ListStyle::Padding>> kinds{{"padding anywhere", {by_row}},
                                                        {"padding last", {last, none}},
                                                        {"padding first", {first}},
                                                        {"padding inside", {inside}},
                                                        {"padding alone", {alone}}};
    add({"padding", Kind::runtime,
         classes_of(kinds, [](Draft& d, ListStyle::Padding kind) { d.trial.lists.padding = kind; }),
         [](const Draft& d, size_t index) {
           return d.trial.has_lists() ? Presence::active
                  : index == 0        ? Presence::idle
                                      : Presence::absent;
         }});
  }

  void add_contract() {
    const auto add_switch = [&](const std::string& name, bool Contract::*field) {
      add({name, Kind::runtime, {unchanged("no " + name), {name, {[field](Draft& d) {
                                                             d.trial.run.contract.*field = true;
                                                           }}}}});
    };
    if (subject_.paged) add_switch("second call", &Contract::attends_twice);
    if (scope_.has(padded_steps)) add_switch("padded steps", &Contract::padded);
    if (!scope_.has(strided_inputs)) return;
    const std::vector<Listed<Views>> views{{"dense inputs", {Views::dense}},
                                           {"transposed inputs", {Views::transposed}},
                                           {"sliced inputs", {Views::sliced}},
                                           {"odd unit strides", {Views::unit_strides}}};
    add({"views", Kind::runtime,
         classes_of(views, [](Draft& d, Views value) { d.trial.run.contract.views = value; }),
         [](const Draft& d, size_t) {
           const bool has_unit_axis = d.trial.layer.kv_heads == 1 || d.queries * d.requests == 1;
           const Views given = d.trial.run.contract.views;
           if (given == Views::transposed)
             return active_if(d.queries > 1 && d.trial.layer.kv_heads > 1);
           return active_if(given != Views::unit_strides || has_unit_axis);
         }});
  }

  /// Every combination runs as a probe and with focused scores. These come on top.
  void add_data() {
    using Data = std::pair<Scores, Values>;
    const std::vector<Listed<Data>> kinds{
        {"plain data", {{Scores::focused, Values::mixed}}},
        {"a maximum that moves",
         {{Scores::late_spike, Values::mixed},
          {Scores::early_spike, Values::mixed},
          {Scores::rising, Values::mixed}}},
        {"hidden spikes", {{Scores::hidden_spike, Values::mixed}}},
        {"a sink key", {{Scores::sink_key, Values::steady}}},
        {"long sums", {{Scores::normal, Values::large}, {Scores::equal, Values::steady}}},
        {"hugely positive scores", {{Scores::high, Values::probe}}},
        {"hugely negative scores", {{Scores::low, Values::probe}}},
        {"huge values", {{Scores::focused, Values::huge}}}};
    add({"data", Kind::runtime,
         classes_of(
             kinds,
             [](Draft& d, const Data& data) { std::tie(d.trial.scores, d.trial.values) = data; }),
         [](const Draft& d, size_t) {
           const bool hides_keys = d.queries > 1 || d.trial.most_visible_keys() < d.keys;
           return active_if(d.trial.scores != Scores::hidden_spike || hides_keys);
         }});
  }

  const Scope& scope_;
  const Abilities& subject_;
  std::vector<Factor> factors_;
};

}  // namespace

std::vector<Factor> make_factors(const Scope& scope) { return FactorTable(scope).all(); }

SizeClasses key_classes(const Scope& scope) {
  SizeClasses classes;
  for (const Listed<int64_t>& each : keys_within(scope)) classes.push_back(each.values);
  return classes;
}

int64_t longest_at(Level level) {
  if (level == Level::thorough) return 131'100;
  return listed_keys[level == Level::quick ? quick_key_classes - 1 : listed_keys.size() - 1]
      .values.back();
}

}  // namespace attnlab::conformance

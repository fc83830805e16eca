// What the suite promises to cover, read off its trials with classes that are stated again here.
#include <set>

#include "check/attempt.h"
#include "check/suite/factors.h"
#include "check/suite/score_plan.h"
#include "check/suite/suite.h"
#include "core/run/run_case.h"
#include "tests/check/misreader.h"
#include "tests/support/assertions.h"

namespace attnlab::conformance {
namespace {

const Abilities function{.dtypes = {DType::bf16},
                         .features = ATTNLAB_WINDOW | ATTNLAB_SOFTCAP | ATTNLAB_ALIBI};
const Abilities engine{.dtypes = {DType::f32, DType::f16, DType::bf16},
                       .features = original_features | strided_inputs | padded_steps,
                       .batches = true,
                       .paged = true,
                       .runs_cache_scripts = true,
                       .forks = true};

std::vector<Trial> all_trials(const Scope& scope) {
  std::vector<Trial> trials;
  for (const SuiteEntry& entry : make_suite(scope).entries) {
    if (const auto* trial = std::get_if<Trial>(&entry.test)) trials.push_back(*trial);
    if (const auto* script = std::get_if<Script>(&entry.test))
      trials.push_back({.layer = script->layer, .sequences = {{1, 1}}, .run = script->run});
  }
  return trials;
}

int class_of(int64_t value, std::initializer_list<int64_t> tops) {
  return static_cast<int>(std::ranges::count_if(tops, [&](int64_t top) { return value > top; }));
}

int key_class(const Trial& trial) {
  return class_of(trial.longest_kv_len(), {9, 70, 520, 3000, 65'535});
}

bool has_real_scores(const Trial& trial) { return trial.scores == Scores::focused; }

TEST(Design, KeepsWithinItsVariants) {
  for (const Abilities& subject : {function, engine}) {
    for (const auto& [level, most] : {std::pair{Level::quick, 12}, {Level::standard, 100}}) {
      std::set<std::string> variants;
      for (const Trial& trial : all_trials({subject, level}))
        variants.insert(describe_variant(trial));
      EXPECT_LE(variants.size(), most);
      EXPECT_GE(variants.size(), most / 2);
    }
  }
}

TEST(Design, EveryPairOfClassesMeetsAsAProbeAndWithRealScoresUnlessItIsListedAsTooCostly) {
  const Abilities plain{.dtypes = {DType::f16, DType::bf16}};
  const std::array<int, 6> counts{2, 4, 4, 6, 6, 6};
  std::set<std::array<int, 5>> met;
  for (const Trial& trial : all_trials({plain})) {
    const Layer& layer = trial.layer;
    const std::array classes{layer.dtype == DType::f16 ? 0 : 1,
                             layer.q_heads >= 64   ? 3
                             : layer.kv_heads == 1 ? 0
                             : layer.group() <= 8  ? 1
                                                   : 2,
                             class_of(layer.head_dim, {32, 128, 256}),
                             class_of(layer.spec.window.value_or(0), {0, 4, 33, 129, 1024}),
                             class_of(trial.sequences[0].q_len, {1, 8, 65, 257, 1025}),
                             key_class(trial)};
    if (trial.values != Values::probe && !has_real_scores(trial)) continue;
    for (int a = 0; a < 6; ++a) {
      for (int b = a + 1; b < 6; ++b)
        met.insert({a, classes[a], b, classes[b], has_real_scores(trial) ? 1 : 0});
    }
  }
  size_t missing = 0;
  for (int a = 0; a < 6; ++a) {
    for (int b = a + 1; b < 6; ++b) {
      for (int pair = 0; pair < counts[a] * counts[b]; ++pair) {
        const int first = pair / counts[b];
        const int second = pair % counts[b];
        const bool more_queries_than_keys = a == 4 && second < std::array{0, 0, 1, 2, 2, 3}[first];
        if (more_queries_than_keys ||
            (met.contains({a, first, b, second, 0}) && met.contains({a, first, b, second, 1})))
          continue;
        ++missing;
        const bool has_a_top_size =
            (b == 5 && second == 5) || (a == 4 && first >= 4) || (b == 4 && second >= 4);
        EXPECT_TRUE(has_a_top_size)
            << "factors " << a << " and " << b << ", classes " << first << " and " << second;
      }
    }
  }
  EXPECT_LE(missing, make_suite({plain}).left_out.size());
  EXPECT_LE(missing, 8);
}

TEST(Design, EveryValueOfAShapeHasACase) {
  const Scope scope{function};
  const std::vector<Trial> trials = all_trials(scope);
  for (const Factor& factor : make_factors(scope)) {
    if (factor.kind != Factor::Kind::shape) continue;
    for (const ValueClass& each : factor.classes) {
      for (const Setter& set : each.values) {
        const auto has_it = [&](const Trial& trial) {
          Draft draft{trial};
          set(draft);
          return describe_variant(draft.trial) == describe_variant(trial);
        };
        EXPECT_TRUE(std::ranges::any_of(trials, has_it)) << each.name;
      }
    }
  }
}

TEST(Design, UsualDimsMeetGroupedHeadsWithAndWithoutAWindowAndNoOption) {
  std::set<std::tuple<int64_t, bool, bool>> met;
  for (const Trial& trial : all_trials({engine})) {
    const Layer& layer = trial.layer;
    if ((trial.features() & ~Features{ATTNLAB_WINDOW}) == 0 && layer.kv_heads > 1 &&
        layer.group() > 1 && trial.longest_kv_len() > 200)
      met.emplace(layer.head_dim, trial.is_in_effect(scalar_term("window")),
                  trial.sequences[0].q_len == 1);
  }
  for (const int64_t dim : {64, 128, 256}) {
    for (const int kind : {0, 1, 2, 3})
      EXPECT_TRUE(met.contains({dim, kind / 2 == 1, kind % 2 == 1})) << dim << ", kind " << kind;
  }
}

TEST(Design, ACachesScriptsWrapEveryClassOfWindow) {
  const Abilities cache{.dtypes = {DType::f32}, .attends = false, .runs_cache_scripts = true};
  std::map<int64_t, int64_t> laps;
  const auto count_laps = [&](const Scope& scope) {
    laps.clear();
    for (const SuiteEntry& entry : make_suite(scope).entries) {
      const auto& script = std::get<Script>(entry.test);
      if (const std::optional<int64_t> window = script.layer.spec.window)
        laps[*window] = std::max(laps[*window], (script.room().length - 1) / *window);
    }
  };
  count_laps({cache});
  for (const int64_t window : {2, 17, 128, 512, 1024, 4096}) EXPECT_GE(laps[window], 2) << window;
  Scope single{cache};
  single.subject.capacity = 1;
  count_laps(single);
  EXPECT_GE(laps[4096], 2);
  Scope mistral{cache};
  pin_axes(mistral, {{"model", "mistral-7b"}});
  count_laps(mistral);
  EXPECT_GE(laps[4096], 1);
}

TEST(Design, FarPagesMeetWindowsBatchesAndPartlyFilledPages) {
  std::set<std::string> met;
  for (const SuiteEntry& entry : select_entries(make_suite({engine}).entries, {"offsets"})) {
    const auto& trial = std::get<Trial>(entry.test);
    const CacheOptions& cache = trial.run.cache;
    const Geometry geometry =
        cache_for({.layer = trial.layer, .sequences = trial.sequences}, trial.run);
    EXPECT_GE(cache.spare_pages * geometry.layout.k.page, int64_t{1} << 31);
    EXPECT_LT(geometry.bytes, int64_t{5} << 30);
    if (trial.is_in_effect(scalar_term("window"))) met.insert("window");
    if (trial.sequences.size() > 1) met.insert("batch");
    if (trial.sequences[0].kv_len % cache.page_size != 0) met.insert("tail");
  }
  EXPECT_EQ(met.size(), 3);
}

TEST(Design, ASharedSuiteIsKeptOnlyForTheSameScope) {
  Scope scope{function, Level::quick};
  const std::shared_ptr<const Suite> first = shared_suite(scope);
  scope.subject.name = "another";
  EXPECT_EQ(shared_suite(scope), first);
  pin_axes(scope, {{"window", "5"}});
  EXPECT_EQ(std::get<Trial>(shared_suite(scope)->entries[0].test).layer.spec.window, 5);
}

TEST(Traits, OnlyANewPairOrCircumstanceGains) {
  const Scope scope{function};
  TraitCoverage coverage(scope);
  const auto traits_of = [&](int64_t queries, int64_t keys, int64_t kv_heads = 1) {
    Trial trial = scope.base(0);
    trial.sequences = {{queries, keys}};
    trial.layer.kv_heads = kv_heads;
    return coverage.of(trial);
  };
  coverage.add(traits_of(21, 300));
  EXPECT_EQ(coverage.gain(traits_of(21, 300)), 0);
  EXPECT_EQ(coverage.gain(traits_of(22, 300)), 0);
  EXPECT_GT(coverage.gain(traits_of(24, 300)), 0) << "whole tiles of 8 queries";
  EXPECT_GT(coverage.gain(traits_of(21, 278)), 0) << "one cached key past a tile";
  EXPECT_GT(coverage.gain(traits_of(21, 300, 2)), coverage.gain(traits_of(24, 300)));
}

TEST(Design, EachOptionMeetsADecodeAndAChunkAtEveryClassOfKeys) {
  const std::vector<Trial> first = all_trials({engine});
  const std::vector<Trial> later =
      all_trials({{.dtypes = {DType::bf16}, .features = ATTNLAB_WINDOW | later_terms}});
  for (const Term* term : all_terms()) {
    std::set<std::pair<int, bool>> met;
    for (const Trial& trial : (term->feature & later_terms) != 0 ? later : first) {
      if ((trial.features() & term->feature) == term->feature && has_real_scores(trial))
        met.emplace(key_class(trial), trial.sequences[0].q_len == 1);
    }
    EXPECT_EQ(met.size(), 12) << term->name;
  }
}

TEST(Design, EveryAxisPassesTwoToTheSixteen) {
  std::map<std::string, int64_t> largest;
  for (const Trial& trial : all_trials({engine})) {
    const Spec& spec = trial.layer.spec;
    for (const auto& [name, value] :
         std::map<std::string, int64_t>{{"keys", trial.longest_kv_len()},
                                        {"queries", trial.sequences[0].q_len},
                                        {"requests", std::ssize(trial.sequences)},
                                        {"page ids", trial.run.cache.spare_pages},
                                        {"page size", trial.run.cache.page_size},
                                        {"window", spec.window.value_or(0)},
                                        {"sink tokens", spec.sink_tokens},
                                        {"prefix", spec.prefix},
                                        {"lookahead", spec.lookahead.value_or(0)},
                                        {"local block", spec.local_block.value_or(0)}})
      largest[name] = std::max(largest[name], value);
  }
  for (const auto& [name, value] : largest) EXPECT_GT(value, 65'536) << name;
}

TEST(Design, AnyAxisMayBeAList) {
  Scope scope{engine};
  scope.subject.max_len = 300;
  pin_axes(scope, {{"page_size", "32,64"},
                   {"layout", "hnd, fused"},
                   {"window", "none,9"},
                   {"kv_heads", "2,3"}});
  std::set<std::tuple<int64_t, Layout, int64_t, int64_t>> met;
  for (const Trial& trial : all_trials(scope)) {
    met.emplace(trial.run.cache.page_size, trial.run.cache.layout,
                trial.layer.spec.window.value_or(0), trial.layer.kv_heads);
  }
  using testing::AnyOf;
  EXPECT_THAT(met,
              testing::Each(testing::FieldsAre(AnyOf(32, 64), AnyOf(Layout::hnd, Layout::fused),
                                               AnyOf(0, 9), AnyOf(2, 3))));
  EXPECT_GE(met.size(), 12);
}

TEST(Design, AServingScriptHasEightPromptsAndSevenForks) {
  Scope scope{engine};
  Budget budget(scope);
  const auto is_at_scale = [](const Script& script) {
    const auto forks =
        std::ranges::count(script.operations, Operation::Kind::fork, &Operation::kind);
    return script.room().requests == 15 && script.room().length > 256 && forks >= 7;
  };
  EXPECT_TRUE(std::ranges::any_of(design_scripts(scope, budget), is_at_scale));
}

TEST(FocusedScores, ShowAWrongInputFarPastTheLenientBoundAtAnyLength) {
  const std::map<std::string, std::function<void(Case&)>> mistakes{
      {"q",
       [](Case& item) {
         item.q = item.q.select(std::vector<int64_t>{1, 0, 3, 2});
       }},
      {"k",
       [](Case& item) {
         std::rotate(item.k.row(0), item.k.row(1), item.k.row(item.k.shape()[0]));
       }},
      {"v",
       [](Case& item) {
         std::rotate(item.v.row(0), item.v.row(1), item.v.row(item.v.shape()[0]));
       }},
      {"scale",
       [](Case& item) { item.layer.spec.scale = item.layer.scale() * std::numbers::ln2; }}};
  for (const int64_t keys : {8, 300, 66'000}) {
    const Case item =
        make_case({.layer = {.q_heads = 4, .kv_heads = 1, .head_dim = 32, .v_dim = 32},
                   .sequences = {{4, keys}}});
    EXPECT_EQ(judge(item, misread(item, [](Case&) {})).verdict, Verdict::pass);
    for (const auto& [name, mistake] : mistakes) {
      const Judgement judgement = judge(item, {misread(item, mistake).out});
      EXPECT_GT(judgement.worst.value_or(Discrepancy{}).ratio, 3)
          << name << " on " << keys << " keys";
      EXPECT_EQ(judgement.verdict, Verdict::wrong);
    }
  }
}

TEST(FocusedScores, ReachPastAnyUsualClampInSomeRows) {
  const Case item = make_case({.layer = {.q_heads = 2,
                                         .kv_heads = 1,
                                         .head_dim = 32,
                                         .v_dim = 32,
                                         .dtype = DType::bf16,
                                         .kv_dtype = DType::bf16},
                               .sequences = {{4, 300}}});
  const Output capped = misread(item, [](Case& each) { each.layer.spec.softcap = 50; });
  EXPECT_EQ(judge(item, {capped.out}).verdict, Verdict::wrong);
}

TEST(RisingScores, ClimbPastWhereExpOverflowsInSmallSteps) {
  const std::vector<double> offsets =
      plan_scores({.sequences = {{2, 4200}}, .scores = Scores::rising}).offsets;
  EXPECT_GT(offsets.back() - offsets.front(), 100);
  for (size_t key = 128; key < offsets.size(); ++key)
    ASSERT_LT(offsets[key] - offsets[key - 128], 5);
}

TEST(Screen, FindsOneWrongRowAmongThousands) {
  const Case item = make_case({.layer = {.q_heads = 1, .kv_heads = 1, .head_dim = 8, .v_dim = 8},
                               .sequences = {{2000, 2000}}});
  Output output = misread(item, [](Case&) {});
  EXPECT_EQ(judge_screened(item, output, right_reading(item)).verdict, Verdict::pass);
  std::copy_n(output.out.row(1236), output.out.row_bytes(), output.out.row(1237));
  EXPECT_THAT(judge_screened(item, output, right_reading(item)).message,
              testing::StartsWith("query 1237: out"));
}

TEST(Screen, DoesNotTakeItsWorstRowsForAShareOfAll) {
  const Case item = make_case({.layer = {.q_heads = 1, .kv_heads = 1, .head_dim = 8, .v_dim = 8},
                               .sequences = {{2000, 2000}},
                               .scores = Scores::normal});
  Reading wide = right_reading(item);
  wide.conventions.precision.weights = Format::fp8;
  const Output exact = misread(item, [](Case&) {});
  const auto is_undecided_if_off_in_every = [&](int64_t period) {
    std::vector<double> out = exact.out.values();
    for (size_t i = 0; i < out.size(); ++i) out[i] *= i / 8 % period == 1 ? 1.06 : 1;
    const Judgement judgement =
        judge_screened(item, {Tensor(item.layer.dtype, exact.out.shape(), out)}, wide);
    EXPECT_NE(judgement.verdict, Verdict::wrong);
    return judgement.undecided;
  };
  EXPECT_FALSE(is_undecided_if_off_in_every(100));
  EXPECT_TRUE(is_undecided_if_off_in_every(2));
}

}  // namespace
}  // namespace attnlab::conformance

// What the suite promises to cover, read off its trials with classes that are stated again here.
#include <set>

#include "check/attempt.h"
#include "check/suite/suite.h"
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
  EXPECT_LE(missing, make_suite({plain}).too_costly.size());
  EXPECT_LE(missing, 8);
}

TEST(Design, EachOptionMeetsADecodeAndAChunkAtEveryClassOfKeys) {
  const std::vector<Trial> trials = all_trials({engine});
  for (const Term* term : all_terms()) {
    std::set<std::pair<int, bool>> met;
    for (const Trial& trial : trials) {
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

TEST(Screen, FindsOneWrongRowAmongThousands) {
  const Case item = make_case({.layer = {.q_heads = 1, .kv_heads = 1, .head_dim = 8, .v_dim = 8},
                               .sequences = {{2000, 2000}}});
  Output output = misread(item, [](Case&) {});
  EXPECT_EQ(judge_screened(item, output, right_reading(item)).verdict, Verdict::pass);
  std::copy_n(output.out.row(1236), output.out.row_bytes(), output.out.row(1237));
  EXPECT_THAT(judge_screened(item, output, right_reading(item)).message,
              testing::StartsWith("query 1237: out"));
}

}  // namespace
}  // namespace attnlab::conformance

#include "check/suite/suite.h"

#include <set>
#include "check/check.h"
#include "check/suite/scope.h"
#include "tests/check/misreader.h"
#include "tests/support/assertions.h"

namespace attnlab::conformance {
namespace {

const Abilities plain_function{.name = "function", .dtypes = {DType::bf16}};

std::vector<Trial> trials_of(const Scope& scope) {
  std::vector<Trial> trials;
  for (const SuiteEntry& entry : make_suite(scope).entries) {
    if (const auto* trial = std::get_if<Trial>(&entry.test)) trials.push_back(*trial);
  }
  return trials;
}

TEST(Suite, AsksOnlyWhatIsDeclaredAndReachesRealSizes) {
  int64_t longest = 0;
  for (const Trial& trial : trials_of({plain_function})) {
    EXPECT_EQ(trial.features() & ~Features{ATTNLAB_WINDOW}, 0) << describe(trial);
    ASSERT_EQ(trial.sequences.size(), 1);
    longest = std::max(longest, trial.longest_kv_len());
  }
  EXPECT_GT(longest, 65'536);
}

TEST(Suite, PinsHoldForEveryCase) {
  Scope scope{{.dtypes = {DType::f32, DType::f16},
               .features = known_features(),
               .max_len = 500,
               .paged = true}};
  pin_axes(scope, {{"model", "gpt-oss"}, {"dtype", "f16"}, {"page_size", "32"}});
  const std::vector<Trial> trials = trials_of(scope);
  EXPECT_GT(trials.size(), 100);
  for (const Trial& trial : trials) {
    EXPECT_THAT(
        describe(trial),
        testing::AllOf(testing::HasSubstr("64/8 heads of dim 64"), testing::HasSubstr("f16"),
                       testing::HasSubstr("window 128"), testing::HasSubstr("sink logits")));
    EXPECT_EQ(trial.run.cache.page_size, 32);
    EXPECT_LE(trial.longest_kv_len(), 500);
  }
}

TEST(Suite, ASeedFixesTheData) {
  const auto last_values = [](int64_t seed) {
    return make_case(*random_trial({.subject = plain_function, .seed = seed}, 3)).k;
  };
  EXPECT_EQ(last_values(1), last_values(1));
  EXPECT_NE(last_values(1), last_values(2));
}

const std::vector<float> usual_slopes_of_two{0x1p-4F, 0x1p-8F};

TEST(Suite, TriesTheSlopesOfASweepAndOthersInEveryDtypeAndDim) {
  Point point = to_point({{"alibi", "true"}, {"q_heads", "2"}});
  fill_head_terms(point);
  EXPECT_EQ(point.layer.alibi_slopes, usual_slopes_of_two);

  for (const Settings& pins : {Settings{}, Settings{{"alibi", "true"}}}) {
    Scope scope{{.dtypes = {DType::f16, DType::bf16},
                 .features = ATTNLAB_WINDOW | ATTNLAB_ALIBI,
                 .head_dims = {8, 16},
                 .max_len = 100}};
    pin_axes(scope, pins);
    std::set<std::pair<std::string, bool>> tried;
    for (const SuiteEntry& entry : make_suite(scope).entries) {
      const Layer layer = make_case(std::get<Trial>(entry.test)).layer;
      if (layer.alibi_slopes.size() < 2) continue;
      const bool usual =
          layer.alibi_slopes[1] == static_cast<float>(head_terms()[0].usual(1, layer.q_heads));
      EXPECT_EQ(usual, entry.group != "slopes") << entry.name();
      tried.emplace(to_text(layer.dtype), usual);
      tried.emplace(to_text(layer.head_dim), usual);
    }
    EXPECT_EQ(tried.size(), 8);
  }
}

class ComputesItsOwnSlopes final : public Subject {
 public:
  Abilities abilities() const override {
    return {.dtypes = {DType::f32}, .features = ATTNLAB_WINDOW | ATTNLAB_ALIBI};
  }

  Output attend(const Case& item, const RunOptions& /*run*/) override {
    return misread(item, [](Case& misread_item) {
      Point point{.layer = misread_item.layer, .generated = features_of(misread_item.layer)};
      point.layer.alibi_slopes.clear();
      fill_head_terms(point);
      misread_item.layer = point.layer;
    });
  }
};

TEST(Check, NamesCodeThatNeverReadsItsSlopes) {
  ComputesItsOwnSlopes subject;
  const Report report = check(
      subject, {.scope = {subject.abilities()}, .only = {"slopes"}, .diagnosis_seconds = 600});
  EXPECT_THAT(format_text(report),
              testing::HasSubstr("the given alibi_slopes are ignored for the usual ones"));
}

class WideAt128 final : public Subject {
 public:
  Abilities abilities() const override { return plain_function; }

  Output attend(const Case& item, const RunOptions& /*run*/) override {
    if (item.layer.head_dim != 128) throw Unsupported("only dim 128");
    return misread(item, widen_window);
  }
};

TEST(Check, FindsTheDimThatASubjectTakesAndExplainsOneFaultOnce) {
  WideAt128 subject;
  const Report report = check(
      subject, {.scope = {plain_function}, .only = {"window", "edges"}, .diagnosis_seconds = 600});
  EXPECT_EQ(report.count(Verdict::skipped), 0);
  EXPECT_GT(report.count(Verdict::wrong), 40);
  EXPECT_EQ(
      std::ranges::count_if(report.results,
                            [](const CheckResult& result) { return result.diagnosis.has_value(); }),
      1);
  EXPECT_THAT(
      format_text(report),
      testing::HasSubstr("smallest case: 1 query on 2 keys; 1/1 heads of dim 128, bf16, window 1"));
}

TEST(Check, FuzzingStopsAtTheFirstFailure) {
  WideAt128 subject;
  const Report report =
      check(subject, {.scope = {plain_function}, .fuzz_seconds = 600, .diagnosis_seconds = 600});
  EXPECT_EQ(report.count(Verdict::wrong), 1);
  EXPECT_THAT(format_text(report), testing::HasSubstr("the window is one key too wide"));
}

}  // namespace
}  // namespace attnlab::conformance

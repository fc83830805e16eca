// Cases worked out on paper. With one head of dim 1 and scale 1, a score is q * k.
#include <cmath>
#include <numbers>

#include "reference/visibility.h"
#include "tests/support/assertions.h"

namespace attnlab {
namespace {

using std::numbers::ln2;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::Pointwise;
using Values = std::vector<double>;

Case scalar_case(Spec spec, const Values& q, const Values& k, const Values& v) {
  spec.scale = spec.scale.value_or(1);
  const auto column = [](const Values& values) {
    return Tensor(DType::f64, {std::ssize(values), 1, 1}, values);
  };
  return {.layer = {1, 1, 1, 1, DType::f64, DType::f64, 1, 1, spec},
          .sequences = {{std::ssize(q), std::ssize(k)}},
          .q = column(q),
          .k = column(k),
          .v = column(v)};
}

auto near(const Values& values) { return Pointwise(DoubleNear(1e-12), values); }

/// One line for each position, with a mark for each visible key.
std::vector<std::string> drawn(const Spec& spec, int64_t first, int64_t last, int64_t keys) {
  std::vector<std::string> lines;
  for (int64_t p = first; p <= last; ++p) {
    std::string& line = lines.emplace_back();
    for (int64_t j = 0; j < keys; ++j) line += is_visible(spec, p, j) ? '#' : '.';
  }
  return lines;
}

TEST(Visibility, WindowCountsTheQuerysOwnToken) {
  EXPECT_THAT(drawn({.window = 2}, 0, 5, 4),
              ElementsAre("#...", "##..", ".##.", "..##", "...#", "...."));
}

TEST(Visibility, SinkTokensOutliveTheWindowButStayCausal) {
  EXPECT_THAT(drawn({.window = 1, .sink_tokens = 2}, 0, 3, 4),
              ElementsAre("#...", "##..", "###.", "##.#"));
}

TEST(Visibility, PrefixIsBidirectionalWithinItself) {
  EXPECT_THAT(drawn({.prefix = 3}, -1, 3, 5),
              ElementsAre(".....", "###..", "###..", "###..", "####."));
}

TEST(Visibility, LookaheadAndWindowMakeABand) {
  EXPECT_THAT(drawn({.causal = false, .window = 2, .lookahead = 1}, -1, 2, 5),
              ElementsAre("#....", "##...", "###..", ".###."));
}

TEST(Visibility, LocalBlocksRoundTowardsMinusInfinity) {
  EXPECT_THAT(drawn({.causal = false, .local_block = 2}, -1, 2, 4),
              ElementsAre("....", "##..", "##..", "..##"));
}

TEST(Oracle, WeighsValuesByTheExponentialOfTheirScores) {
  const Expected result = expect(scalar_case({}, {1}, {0, ln2, std::log(5)}, {8, 16, 24}));
  EXPECT_THAT(result.out, near({(8 + 2 * 16 + 5 * 24) / 8.0}));
  EXPECT_THAT(result.lse, near({std::log(8)}));
}

TEST(Oracle, AlignsQueriesBottomRightUnlessGivenAnOffset) {
  Case item = scalar_case({}, {0, 0}, {0, 0, 0}, {3, 5, 10});
  EXPECT_THAT(expect(item).out, near({4, 6}));
  item.sequences[0].q_offset = 0;
  EXPECT_THAT(expect(item).out, near({3, 4}));
}

TEST(Oracle, DefaultScaleIsOneOverRootDim) {
  Case item = scalar_case({}, {0}, {0}, {0});
  item.layer.spec.scale.reset();
  item.layer.head_dim = 4;
  item.q = item.k = Tensor(DType::f64, {1, 1, 4}, Values{1, 2, 2, 1});
  EXPECT_THAT(expect(item).lse, near({10 / 2.0}));
}

TEST(Oracle, RowThatSeesNothingIsZeroWithInfiniteLse) {
  const Expected result = expect(scalar_case({}, {1, 1}, {1}, {7}));
  EXPECT_THAT(result.out, ElementsAre(0, 7));
  EXPECT_THAT(result.lse, ElementsAre(-INFINITY, 1));
}

TEST(Oracle, SinkLogitJoinsTheDenominatorAndHasNoValue) {
  Case item = scalar_case({}, {0, 0}, {0}, {6});
  item.layer.sink_logits = {2};
  const Expected result = expect(item);
  EXPECT_THAT(result.out, near({0, 6 / (1 + std::exp(2))}));
  EXPECT_THAT(result.lse, near({2, std::log(1 + std::exp(2))}));
}

TEST(Oracle, CapsTheScoreBeforeBiasAndAlibi) {
  Case item =
      scalar_case({.window = 3, .scale = 0.5, .softcap = 2}, {4}, {9, 1, 9, 9}, {0, 0, 0, 0});
  item.layer.alibi_slopes = {0.25};
  item.bias = Tensor(DType::f32, {1, 1, 4}, Values{0, 10, -INFINITY, 0});
  item.mask = Tensor(DType::boolean, {1, 1, 4}, Values{1, 1, 1, 0});
  EXPECT_THAT(expect(item).lse, near({2 * std::tanh(1) + 10 - 0.25 * 2}));
}

TEST(Oracle, AlibiPenalisesDistanceOnBothSides) {
  Case item = scalar_case({.causal = false}, {0}, {0, 0, 0}, {1, 0, 0});
  item.sequences[0].q_offset = 1;
  item.layer.alibi_slopes = {1};
  EXPECT_THAT(expect(item).out, near({1 / (2 + std::exp(1))}));
}

TEST(Oracle, ConsecutiveQueryHeadsShareAKvHead) {
  Case item = scalar_case({}, {0}, {0}, {0});
  item.layer.q_heads = 6;
  item.layer.kv_heads = 2;
  item.q = Tensor(DType::f64, {1, 6, 1});
  item.k = item.v = Tensor(DType::f64, {1, 2, 1}, Values{3, 4});
  EXPECT_THAT(expect(item).out, ElementsAre(3, 3, 3, 4, 4, 4));
}

TEST(Oracle, NeverReadsKeysLeftOfTheWindow) {
  EXPECT_THAT(expect(scalar_case({.window = 2}, {0}, {NAN, 0, 0}, {NAN, 2, 4})).out, near({3}));
}

TEST(Oracle, SurvivesScoresPastTheRangeOfExp) {
  const Expected result = expect(scalar_case({}, {-1e4}, {1, 1}, {2, 4}));
  EXPECT_THAT(result.out, near({3}));
  EXPECT_THAT(result.lse, Pointwise(DoubleNear(1e-9), Values{-1e4 + ln2}));
}

TEST(Oracle, JudgesAgainstTheStoredFp8Values) {
  Case item = scalar_case({}, {1}, {1000}, {1.3});
  item.layer.kv_dtype = DType::fp8;
  item.layer.k_scale = 0.5;
  item.layer.v_scale = 0.25;
  const Expected result = expect(item);
  EXPECT_THAT(result.lse, near({448 * 0.5}));
  EXPECT_THAT(result.out, near({5 * 0.25}));
}

TEST(Bound, FollowsTheFormula) {
  Case item = scalar_case({}, {2}, {1, 1}, {3, -5});
  item.layer.kv_dtype = item.layer.dtype = DType::f16;
  for (Tensor* tensor : {&item.q, &item.k, &item.v}) *tensor = tensor->as(DType::f16);
  const double u = 0x1p-11;
  const double e = 0x1p-24;
  const double t = u * 0x1p-14;
  const double c = e * (8 + std::sqrt(2) + 2 / 16.0);
  const double delta = e * 2 * 2;
  const Expected result = expect(item);
  EXPECT_DOUBLE_EQ(result.out_bound[0], u * 1 + (2 * u + c + 2 * delta) * 4 + t * (1 + 0.5 * 8));
  EXPECT_DOUBLE_EQ(result.lse_bound[0], u + c + delta + 2 * e * (2 + ln2));
  EXPECT_GT(expect(item, Tolerance::lenient).out_bound[0], 2 * result.out_bound[0]);
}

TEST(Compare, NanNeverPassesAndInfinitiesMustMatch) {
  const Expected expected = expect(scalar_case({}, {1, 1}, {1}, {7}));
  EXPECT_EQ(compare(expected, Values{0, 7}, Values{-INFINITY, 1}).ratio, 0);
  EXPECT_EQ(compare(expected, Values{0, 7}, {}).ratio, 0);
  EXPECT_FALSE(compare(expected, Values{NAN, 7}, Values{-INFINITY, 1}).within_bound());
  EXPECT_FALSE(compare(expected, Values{0, 7}, Values{-1e30, 1}).within_bound());
  EXPECT_FALSE(compare(expected, Values{0, 7}, Values{INFINITY, 1}).within_bound());
  EXPECT_FALSE(compare(expected, Values{0, 7}, Values{-INFINITY, -INFINITY}).within_bound());
  const Discrepancy worst = compare(expected, Values{0, 7.5}, {});
  EXPECT_EQ(worst.token, 1);
  EXPECT_THAT(worst.describe(),
              testing::StartsWith("out at head 0, channel 0 is 7.5, expected 7 ±"));
}

}  // namespace
}  // namespace attnlab

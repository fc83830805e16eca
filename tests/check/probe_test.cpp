#include "check/suite/probe.h"

#include "check/diagnosis/diagnosis.h"
#include "check/suite/trial.h"
#include "tests/check/misreader.h"
#include "tests/support/assertions.h"

namespace attnlab::conformance {
namespace {

Case probe_case(const Spec& spec, const Lengths& lengths, Scores scores = Scores::equal) {
  return make_case(
      {.layer = {.q_heads = 1, .kv_heads = 1, .head_dim = 8, .v_dim = 64, .spec = spec},
       .sequences = {lengths},
       .scores = scores,
       .values = Values::probe});
}

std::function<void(Case&)> hiding(int64_t hidden) {
  return [hidden](Case& item) {
    std::vector<double> mask(item.longest_kv_len(), 1);
    mask[hidden] = 0;
    item.mask = Tensor(DType::boolean, {1, 1, item.longest_kv_len()}, mask);
  };
}

TEST(Probe, AnyRunOfKeysSumsToAtMostOneMarkInEachChannel) {
  const Probe probe{0, 5000, 64};
  for (const int64_t first : {0, 17, 2048}) {
    std::vector<double> sums(64);
    for (int64_t key = first; key < 5000; ++key) {
      probe.mark(key, sums);
      ASSERT_THAT(sums, testing::Each(testing::AnyOf(0, usual_probe_mark, -usual_probe_mark)));
      ASSERT_EQ(sums.back(), 0);
    }
  }
}

TEST(Probe, SeesOneKeyInThousandsWhereTheRoundingBoundCannot) {
  const Spec spec{.window = 32'768};
  const Case probe = probe_case(spec, {1, 33'000});
  EXPECT_EQ(judge(probe, misread(probe, [](Case&) {})).verdict, Verdict::pass);
  EXPECT_EQ(judge(probe, misread(probe, widen_window)).verdict, Verdict::wrong);
  EXPECT_EQ(judge(probe, misread(probe, hiding(20'001))).verdict, Verdict::wrong);

  const Case noise = random_case(probe.layer, probe.sequences, 1);
  EXPECT_EQ(judge(noise, misread(noise, widen_window)).verdict, Verdict::pass);
}

TEST(Probe, StaysExactUnderHugeScores) {
  for (const Scores scores : {Scores::high, Scores::low}) {
    const Case probe = probe_case({.window = 1000}, {1, 1200}, scores);
    EXPECT_TRUE(probe_mark_of(probe));
    EXPECT_EQ(judge(probe, misread(probe, widen_window)).verdict, Verdict::wrong);
  }
}

TEST(Probe, OtherDataIsNoProbe) {
  Case item = probe_case({}, {2, 9});
  item.q = random_case(item.layer, item.sequences, 1).q;
  EXPECT_FALSE(probe_mark_of(item));
}

std::string recovered(Case item, const std::function<void(Case&)>& change, int& calls) {
  const auto masks = recover_mask(item, {}, [&](const Probe& probe) {
    ++calls;
    write_probe(item, 0, probe);
    return misread(item, change).out;
  });
  return masks && masks->differs() ? masks->describe() : "nothing";
}

TEST(RecoverMask, FindsTheKeysOfALongRowInFewCalls) {
  const Case item = probe_case({.window = 4096}, {1, 5001});
  int calls = 0;
  EXPECT_EQ(recovered(item, widen_window, calls),
            "query 5000 sees keys 904..5000, but should see keys 905..5000");
  EXPECT_EQ(recovered(item, hiding(3000), calls),
            "query 5000 sees keys 905..2999, 3001..5000, but should see keys 905..5000");
  EXPECT_EQ(recovered(
                item, [](Case& changed) { changed.layer.spec.window.reset(); }, calls),
            "query 5000 sees keys 0..5000, but should see keys 905..5000");
  EXPECT_LE(calls, 3 * 16);
}

TEST(RecoverMask, GivesUpOnAnswersThatAreNoMeanOfMarks) {
  int calls = 0;
  const auto loud = [](Case& item) {
    item.v = Tensor(item.v.dtype(), item.v.shape(), std::vector<double>(item.v.elements(), 1e4));
  };
  EXPECT_EQ(recovered(probe_case({}, {1, 20}), loud, calls), "nothing");
}

}  // namespace
}  // namespace attnlab::conformance

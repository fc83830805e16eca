#include "check/files/files.h"

#include "tests/check/misreader.h"
#include "tests/support/assertions.h"

namespace attnlab::conformance {
namespace {

using testing::HasSubstr;

Case dump_of(const Spec& spec, const Lengths& lengths, const std::function<void(Case&)>& change,
             int64_t seed = 1) {
  Case item = random_case({.q_heads = 6, .kv_heads = 2, .head_dim = 32, .v_dim = 32, .spec = spec},
                          {lengths}, seed);
  item.out = misread(item, change).out;
  return item;
}

std::string verdict_on(const Case& item) { return format_text({.results = {judge_dump(item)}}); }

TEST(Dump, ARightOneRulesOutItsNeighbours) {
  EXPECT_THAT(verdict_on(dump_of({.window = 8}, {4, 20}, [](Case&) {})),
              HasSubstr("right, and this data rules out the nearby misreadings"));
}

TEST(Dump, NamesAWindowThatIsWrongWithinTheRoundingBound) {
  const Case item = dump_of({.window = 4096}, {4, 5004}, widen_window);
  ASSERT_NE(judge(item, {*item.out}).verdict, Verdict::wrong);
  EXPECT_EQ(judge_dump(item).judgement.verdict, Verdict::wrong);
  EXPECT_THAT(verdict_on(item), HasSubstr("query 5000 sees keys 904..5000, but should see keys "
                                          "905..5000: the window is one key too wide\n"));
}

TEST(Dump, DrawsNoMaskThatExplainsOnlyPartOfTheError) {
  Case item = random_case({.q_heads = 2,
                           .kv_heads = 2,
                           .head_dim = 128,
                           .v_dim = 128,
                           .dtype = DType::bf16,
                           .spec = {.causal = false}},
                          {{4, 4096}}, 1);
  item.out = misread(item, [](Case& cut) {
               cut.sequences = {{4, 4088}};
               cut.k = cut.k.rows(0, 4088), cut.v = cut.v.rows(0, 4088);
             }).out;
  EXPECT_THAT(verdict_on(item), testing::AllOf(HasSubstr("no known misreading explains most"),
                                               testing::Not(HasSubstr("should see"))));
}

TEST(Dump, RaisesNoFalseAlarmOverManySeeds) {
  for (int64_t seed = 0; seed < 20; ++seed) {
    const Case item = dump_of(
        {.window = 64 << seed % 5}, {1 + seed % 3, 1100}, [](Case&) {}, seed);
    EXPECT_EQ(judge_dump(item).judgement.verdict, Verdict::pass) << verdict_on(item);
  }
}

TEST(Dump, SaysWhenItsDataCannotTell) {
  const Case item = dump_of({.window = 100}, {20, 20}, widen_window);
  EXPECT_EQ(judge_dump(item).judgement.verdict, Verdict::pass);
  EXPECT_THAT(
      verdict_on(item),
      HasSubstr("cannot tell whether the window is one key too wide, or the window is one key too "
                "narrow, or the mask is aligned top-left"));
}

TEST(Dump, NamesOtherMisreadings) {
  EXPECT_THAT(
      verdict_on(dump_of({}, {3, 9}, [](Case& item) { item.sequences[0].q_offset = 0; })),
      HasSubstr("query 6 sees key 0, but should see keys 0..6: the mask is aligned top-left"));
  EXPECT_THAT(verdict_on(dump_of({}, {3, 9}, [](Case& item) { item.layer.spec.scale = 1; })),
              HasSubstr(": the scale is missing\n"));
  EXPECT_THAT(verdict_on(dump_of({}, {3, 9}, [](Case& item) { item.layer.spec.scale = 0.5; })),
              HasSubstr("no known misreading fits"));
}

TEST(Dump, HintsAtHalfPrecisionSavedAsFloat32) {
  Case item = dump_of({}, {3, 9}, [](Case&) {});
  item.layer.kv_dtype = item.layer.dtype = DType::f32;
  for (Tensor* tensor : {&item.q, &item.k, &item.v, &*item.out}) *tensor = tensor->as(DType::f32);
  EXPECT_THAT(verdict_on(item), HasSubstr("if it was computed in bf16"));
}

}  // namespace
}  // namespace attnlab::conformance

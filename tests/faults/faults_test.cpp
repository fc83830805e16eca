#include "tests/faults/subjects.h"
#include "tests/support/assertions.h"

namespace attnlab::conformance {

std::ostream& operator<<(std::ostream& stream, const Planted& each) {
  std::string name = each.name;
  std::ranges::replace(name, '-', '_');
  return stream << name;
}

namespace {

class PlantedFault : public testing::TestWithParam<Planted> {};

TEST_P(PlantedFault, IsCaughtAndExplained) try {
  const Report report = check_blindly(*subject_with(GetParam()));
  EXPECT_EQ(report.count(Verdict::wrong), 1);
  EXPECT_THAT(format_text(report), testing::HasSubstr(GetParam().reported));
  EXPECT_THAT(format_text(report), testing::Not(testing::HasSubstr("time ran out")));
} catch (const Unsupported& error) {
  GTEST_SKIP() << error.what();
}

INSTANTIATE_TEST_SUITE_P(Every, PlantedFault, testing::ValuesIn(planted),
                         testing::PrintToStringParamName());

TEST(Diagnosis, SaysWhenItsTimeRanOut) {
  for (const bool is_cache : {false, true}) {
    const auto subject = subject_with(*std::ranges::find_if(
        planted, [&](const Planted& each) { return (each.home == Home::cache) == is_cache; }));
    const Report report = check(*subject, {.scope = {.subject = subject->abilities()},
                                           .stop_at_failure = true,
                                           .diagnosis_seconds = 1e-9});
    EXPECT_THAT(format_text(report), testing::HasSubstr("time ran out: a smaller case"));
  }
}

class WithoutFault : public testing::TestWithParam<Planted> {};

void expect_to_pass(const Planted& each, Level level) try {
  const auto subject = subject_with(each);
  Scope scope{.subject = subject->abilities(), .level = level, .poison = Filler::nan};
  scope.conventions.precision.tensor_cores = true;
  if (each.home == Home::cuda) scope.subject.max_len = 140;
  const Report report = check(*subject, {.scope = scope});
  EXPECT_TRUE(report.ok()) << format_text(report);
  if (each.home != Home::cuda) {
    EXPECT_EQ(report.count(Verdict::imprecise) > 0, each.fault == Fault::eager)
        << format_text(report);
    EXPECT_EQ(report.count(Verdict::skipped), 0) << format_text(report);
  }
} catch (const Unsupported& error) {
  GTEST_SKIP() << error.what();
}

TEST_P(WithoutFault, PassesTheQuickSuite) { expect_to_pass(GetParam(), Level::quick); }
TEST_P(WithoutFault, TheSameCodePasses) { expect_to_pass(GetParam(), Level::standard); }

INSTANTIATE_TEST_SUITE_P(Each, WithoutFault,
                         testing::Values(Planted{Fault::none, Home::kernel, "right"},
                                         Planted{Fault::eager, Home::kernel, "eager"},
                                         Planted{Fault::none, Home::cache, "ring"},
                                         Planted{Fault::none, Home::cuda, "tiles"}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace attnlab::conformance

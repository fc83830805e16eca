// The project's own kernels pass the suite, and a thousand random problems, within the strict
// bound.
#include "check/attempt.h"
#include "check/check.h"
#include "check/subject.h"
#include "check/suite/suite.h"
#include "core/support/option.h"
#include "kernels/catalog.h"
#include "tests/support/assertions.h"

namespace attnlab {

std::ostream& operator<<(std::ostream& stream, const KernelChoice& choice) {
  std::string name = to_text(choice.device) + "_" + choice.name;
  std::ranges::replace(name, '-', '_');
  return stream << name;
}

namespace conformance {
namespace {

std::vector<KernelChoice> own_kernels() {
  std::vector<KernelChoice> choices;
  const Catalog catalog;
  for (const KernelInfo& entry : catalog.entries()) {
    for (const DeviceKind device : entry.devices) choices.push_back({entry.name, device});
  }
  return choices;
}

class RightKernel : public testing::TestWithParam<KernelChoice> {
 protected:
  void SetUp() override try {
    subject_ = std::make_unique<KernelSubject>(catalog_.open(GetParam()));
    scope_ = {.subject = subject_->abilities(), .poison = Filler::nan, .kernel = {.threads = 2}};
    scope_.conventions.precision.tensor_cores = scope_.subject.tensor_cores;
  } catch (const Unsupported& error) {
    ASSERT_EQ(GetParam().device, DeviceKind::gpu) << error.what();
    GTEST_SKIP() << error.what();
  }

  void expect_to_pass(int64_t least_cases, const std::vector<std::string>& only = {}) {
    const Report report = check(*subject_, {.scope = scope_, .strict = true, .only = only});
    if (report.checked() == 0 && GetParam().device == DeviceKind::gpu)
      GTEST_SKIP() << format_text(report);
    EXPECT_TRUE(report.ok()) << format_text(report);
    EXPECT_GT(report.checked(), least_cases);
    for (const Gap& gap : report.gaps) EXPECT_NE(gap.name, "undecided") << format_text(report);
  }

  Catalog catalog_;
  std::unique_ptr<Subject> subject_;
  Scope scope_;
};

TEST_P(RightKernel, PassesTheQuickSuite) {
  scope_.level = Level::quick;
  expect_to_pass(50);
}

TEST_P(RightKernel, PassesTheSuiteUpTo300Keys) {
  scope_.subject.max_len = 300;
  expect_to_pass(500);
}

TEST_P(RightKernel, PassesTheWholeSuite) {
  if (GetParam().device == DeviceKind::emulator)
    GTEST_SKIP() << "the emulator would take most of an hour";
  expect_to_pass(1500);
}

// What the emulator can afford of the long cases.
TEST_P(RightKernel, PassesTheLongCasesOfPlainShapes) {
  scope_.subject.max_len = 9000;
  expect_to_pass(50, {"long"});
}

TEST_P(RightKernel, PassesAThousandRandomProblems) {
  scope_.seed = 1;
  int passed = 0;
  for (int64_t index = 0; passed < 1000 && index < 3000; ++index) {
    const Trial trial = random_trial(scope_, index).value();
    const Judgement judgement = attempt(*subject_, trial);
    ASSERT_FALSE(judgement.fails(true))
        << describe(trial) << "; " << describe(trial.run) << ": " << judgement.message;
    passed += judgement.verdict == Verdict::pass ? 1 : 0;
  }
  if (passed == 0 && GetParam().device == DeviceKind::gpu) GTEST_SKIP() << "this GPU cannot run it";
  EXPECT_EQ(passed, 1000);
}

INSTANTIATE_TEST_SUITE_P(Every, RightKernel, testing::ValuesIn(own_kernels()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace conformance
}  // namespace attnlab

#include "tests/gate/sample_rows.h"

namespace attnlab {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

class GateCommand : public testing::Test {
 protected:
  void TearDown() override {
    unsetenv("SCRIPTED_SECONDS");
    unsetenv("SCRIPTED_PROTOCOL");
  }

  CommandResult gate(const std::string& baseline, const std::string& flags = "") {
    return run_attnlab(folder, "gate --baseline " + baseline + one_token + flags);
  }

  ScratchFolder folder;
};

TEST_F(GateCommand, FailsAgainstAFasterBaseline) {
  setenv("SCRIPTED_SECONDS", "1e-9", 1);
  const CommandResult result = gate(SCRIPTED_WORKER, "--batch 1,2 --markdown gate.md -o gate.csv");
  EXPECT_EQ(result.status, 1) << result.err;
  EXPECT_THAT(result.out, ContainsRegex("regressed +cpu +prefill +batch=2 .* 30\n"));
  EXPECT_THAT(result.out, HasSubstr("the baseline is skipped: no append"));
  EXPECT_THAT(folder.read("gate.md"), HasSubstr("| regressed | cpu | mean |"));
  EXPECT_EQ(std::ranges::count(folder.read("gate.csv"), '\n'), 1 + 1 + 4);
}

TEST_F(GateCommand, PassesAgainstASlowerOneAndSkipsAxesThatItLacks) {
  setenv("SCRIPTED_SECONDS", "1000", 1);
  const CommandResult result = gate(SCRIPTED_WORKER, "--window none,4");
  EXPECT_EQ(result.status, 0) << result.err;
  EXPECT_THAT(result.out, ContainsRegex("improved +cpu +prefill +window=none"));
  EXPECT_THAT(result.out, HasSubstr("scripted has no axis window"));
  EXPECT_EQ(gate(SCRIPTED_WORKER, "--window 4").status, 3);
  EXPECT_EQ(gate(SCRIPTED_WORKER, "--window 4 --fail-on skipped").status, 1);
}

TEST_F(GateCommand, AWrongCandidateFailsAndAWrongBaselineIsSkipped) {
  const CommandResult candidate = gate(ATTNLAB_PROGRAM, "--plugin " UNRULY_PLUGIN " --batch 2,4");
  EXPECT_EQ(candidate.status, 1);
  EXPECT_THAT(candidate.out,
              ContainsRegex("wrong +unruly against cpu +prefill +batch=2 +it crashed"));

  const CommandResult baseline = gate(UNRULY_PLUGIN, "--batch 4");
  EXPECT_EQ(baseline.status, 3);
  EXPECT_THAT(baseline.out, HasSubstr("the baseline is wrong: request 0"));
}

TEST_F(GateCommand, RefusesABaselineThatIsNoWorker) {
  setenv("SCRIPTED_PROTOCOL", "2", 1);
  folder.write("rows.csv", "phase,status\n");
  for (const auto& [baseline, cause] :
       std::map<std::string, std::string>{{"absent", "cannot start absent"},
                                          {"absent.so", "cannot load"},
                                          {"rows.csv", "'compare' takes results"},
                                          {"/bin/true", "does not answer as 'attnlab gate-worker'"},
                                          {SCRIPTED_WORKER, "speaks worker protocol 2"}}) {
    const CommandResult result = gate(baseline);
    EXPECT_EQ(result.status, 2) << baseline;
    EXPECT_THAT(result.err, HasSubstr(cause));
  }
}

}  // namespace
}  // namespace attnlab

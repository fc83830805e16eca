#include "tests/gate/sample_rows.h"

namespace attnlab {
namespace {

using testing::ContainsRegex;

TEST(RacePeers, ASlowerPeerGivesASpeedupAboveOne) {
  ScratchFolder folder;
  setenv("SCRIPTED_SECONDS", "1000", 1);
  const CommandResult result = run_attnlab(
      folder, "race-peers --peer " SCRIPTED_WORKER + one_token + "--rounds 1 -o race.csv");
  unsetenv("SCRIPTED_SECONDS");
  ASSERT_EQ(result.status, 0) << result.err;
  const std::vector<Row> rows = parse_results(folder.read("race.csv"));
  ASSERT_EQ(rows.size(), 1);
  EXPECT_EQ(number(rows[0], "peer_time_us"), 1e9);
  EXPECT_NEAR(number(rows[0], "speedup") * number(rows[0], "time_us") / 1e9, 1, 0.01);
}

TEST(RacePeers, APeerThatIsWrongOrCrashesIsNotTimedAndFails) {
  ScratchFolder folder;
  const CommandResult result =
      run_attnlab(folder, "race-peers --peer " UNRULY_PLUGIN + one_token + "--batch 2,4,6");
  EXPECT_EQ(result.status, 1) << result.err;
  EXPECT_THAT(result.out, ContainsRegex("batch=2 .* wrong unruly: it crashed"));
  EXPECT_THAT(result.out, ContainsRegex("batch=4 .* wrong unruly: request 0"));
  EXPECT_THAT(result.out, ContainsRegex("batch=6 .* skipped unruly: no <b>sixes"));
}

TEST(RacePeers, APeerRunsInItsFastestFormThatIsRight) {
  ScratchFolder folder;
  const CommandResult result = run_attnlab(
      folder, "race-peers --peer " UNRULY_PLUGIN + one_token + "--batch 11 --rounds 1 -o race.csv");
  ASSERT_EQ(result.status, 0) << result.err;
  const Row row = parse_results(folder.read("race.csv")).at(0);
  EXPECT_EQ(cell(row, "peer_tuning"), "form=products");
  EXPECT_THAT(cell(row, "reason"), testing::StartsWith("passed over form=grouped: request 0"));
  EXPECT_THAT(result.out, testing::HasSubstr("passed over form=grouped"));
}

}  // namespace
}  // namespace attnlab

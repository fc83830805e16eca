#include "kernels/registry.h"
#include "tests/support/assertions.h"
#include "tests/support/cells.h"
#include "tests/support/command.h"

namespace attnlab {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

class SweepCommand : public testing::Test {
 protected:
  /// A sweep of a small layer, into rows.csv.
  CommandResult sweep(const std::string& arguments) {
    return run_attnlab(
        folder,
        "sweep --q-heads 4 --kv-heads 2 --head-dim 64 --repeats 3 -o rows.csv " + arguments);
  }

  std::vector<std::string> column(const std::string& name, const std::string& phase = "") const {
    std::vector<std::string> cells;
    for (const Row& row : parse_results(folder.read("rows.csv"))) {
      if (phase.empty() || cell(row, "phase") == phase) cells.push_back(cell(row, name));
    }
    return cells;
  }

  ScratchFolder folder;
};

TEST_F(SweepCommand, WritesAVerifiedTimedRowForEachPointAndPhase) {
  const CommandResult result = sweep("--prompt 40 --decode 2 --batch 2 --chunk 8,64 --window 16");
  ASSERT_EQ(result.status, 0) << result.err;
  EXPECT_EQ(result.out, "");
  EXPECT_THAT(column("phase"),
              ElementsAre("prefill", "decode", "append", "prefill", "decode", "append"));
  EXPECT_THAT(column("status"), Each("ok"));
  EXPECT_THAT(column("chunk", "prefill"), ElementsAre("8", "64"));
  EXPECT_THAT(column("rows_checked"), ElementsAre("80", "4", "84", "80", "4", "84"));
  // 136 pairs up to the window, then 24 queries of 16 keys; 2 requests, 4 heads, 4 flops a dim.
  EXPECT_THAT(column("flops", "prefill"), Each(to_text((136 + 24 * 16) * 2 * 4 * 4 * 64)));
  for (const Row& row : parse_results(folder.read("rows.csv"))) {
    const auto number = [&](const char* name) { return parse_real(cell(row, name)); };
    EXPECT_NEAR(number("gb_per_s") * number("time_us") * 1e3 / number("kv_bytes"), 1, 0.02);
    EXPECT_LE(number("error_ratio"), 1);
  }
  EXPECT_THAT(result.err, HasSubstr("[2/2, "));
  EXPECT_THAT(result.err, testing::ContainsRegex("prefill +chunk=(8|64) "));
  EXPECT_THAT(result.err, HasSubstr("6 rows: 6 ok, 0 wrong, 0 skipped"));
}

TEST_F(SweepCommand, PlanningHasAColumnOfItsOwn) {
  using testing::Not;
  for (const char* chunks : {"8", "4,8"}) {  // repeats in place, and rounds
    ASSERT_EQ(sweep(std::string("--prompt 16 --decode 2 --chunk ") + chunks).status, 0);
    EXPECT_THAT(column("plan_us", "prefill"), Each(Not("")));
    EXPECT_THAT(column("plan_us", "decode"), Each(Not("")));
    EXPECT_THAT(column("plan_us", "append"), Each(""));
  }
  if (describe_cuda_kernels().empty()) return;
  ASSERT_EQ(sweep("--decode 1 --device emulator").status, 0);
  EXPECT_THAT(column("plan_us"), ElementsAre("", ""));
}

TEST_F(SweepCommand, HostOnlyMakesNoRows) {
  const CommandResult refused = sweep("--decode 1 --host-only");
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, HasSubstr("--host-only makes no rows"));
  if (describe_cuda_kernels().empty()) GTEST_SKIP() << "it needs the CUDA kernels' plans";

  const auto waits = [&](int rounds) {
    const CommandResult result = run_attnlab(
        folder, fmt::format("sweep --host-only --prompt 32 --chunk 16,32 --repeats {}", rounds));
    EXPECT_EQ(result.status, 0);
    EXPECT_EQ(result.out, "");
    EXPECT_THAT(result.err,
                testing::EndsWith("2 points, 0 refused; nothing was verified or timed\n"));
    return std::stoi(result.err.substr(result.err.find(':') + 1));
  };
  EXPECT_GT(waits(3), waits(1));  // the rounds are run, as on a GPU
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

TEST_F(SweepCommand, WithoutAnOutputTheRowsGoToStandardOutput) {
  const CommandResult result =
      run_attnlab(folder, "sweep --decode 1 --repeats 1 --causal true,false --alibi");
  const std::vector<Row> rows = parse_results(result.out);
  ASSERT_EQ(rows.size(), 4);
  EXPECT_EQ(cell(rows[2], "causal"), "false");
  EXPECT_EQ(cell(rows[2], "alibi"), "true");
}

TEST_F(SweepCommand, SkippedRowsSayWhyAndFailOnlyOnRequest) {
  const std::string grid = "--prompt 8 --cache paged,rotating";
  const CommandResult result = sweep(grid);
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(column("status", "prefill"), ElementsAre("ok", "skipped"));
  EXPECT_EQ(column("time_us", "prefill")[1], "");
  EXPECT_THAT(result.err, HasSubstr("2 skipped: a rotating cache needs a window"));
  EXPECT_EQ(sweep(grid + " --fail-on skipped,inconclusive").status, 1);
}

TEST_F(SweepCommand, PointTooLargeForMemoryIsSkippedWithItsBytes) {
  EXPECT_EQ(sweep("--context 1000000 --decode 1 --batch 1000000").status, 3);
  EXPECT_THAT(column("status"), Each("skipped"));
  EXPECT_THAT(column("reason"), Each(testing::ContainsRegex("needs 51[0-9]{13} bytes")));
}

TEST_F(SweepCommand, ResumeKeepsFinishedRowsAndReplacesATornOne) {
  const std::string grid = "--prompt 8 --chunk 1,2,4";
  ASSERT_EQ(sweep(grid).status, 0);
  const std::string whole = folder.read("rows.csv");
  size_t cut = 0;
  for (int lines = 0; lines < 4; ++lines) cut = whole.find('\n', cut) + 1;
  folder.write("rows.csv", whole.substr(0, cut + 20));

  const CommandResult result = sweep(grid + " --resume");
  EXPECT_THAT(result.err, HasSubstr("1 of 3 points are done already"));
  EXPECT_THAT(result.err, HasSubstr("6 rows: 6 ok"));
  EXPECT_THAT(folder.read("rows.csv"), testing::StartsWith(whole.substr(0, cut)));
  EXPECT_THAT(column("chunk"), ElementsAre("1", "1", "2", "2", "4", "4"));
}

TEST_F(SweepCommand, ResumeLeavesAForeignFileAlone) {
  folder.write("rows.csv", "name,price\napple,3\n");
  EXPECT_EQ(sweep("--prompt 8 --resume").status, 2);
  EXPECT_EQ(folder.read("rows.csv"), "name,price\napple,3\n");
}

TEST_F(SweepCommand, WindowKeepsPagedAndRotatingCachesFlat) {
  ASSERT_EQ(sweep("--window 64 --chunk 256 --decode 1 --cache paged,rotating,contiguous --context "
                  "1000,10000")
                .status,
            0);
  const std::vector<std::string> bytes = column("cache_bytes", "decode");
  EXPECT_EQ(bytes[0], bytes[3]);
  EXPECT_EQ(bytes[1], bytes[4]);
  EXPECT_GT(parse_integer(bytes[5]), 9 * parse_integer(bytes[2]));
  EXPECT_THAT(column("kv_bytes", "decode"), Each(to_text(64 * 2 * 128 * 2)));
}

TEST_F(SweepCommand, FileNamesStayTextInSpreadsheets) {
  folder.write("=cmd.json", R"({"num_attention_heads": 2, "hidden_size": 16})");
  ASSERT_EQ(sweep("--prompt 4 --model =cmd.json").status, 0);
  EXPECT_THAT(folder.read("rows.csv"), HasSubstr(",'=cmd.json,"));
  EXPECT_THAT(column("model"), Each("=cmd.json"));
}

TEST_F(SweepCommand, CudaWithoutAGpuCannotRun) {
  try {
    open_device(DeviceKind::gpu);
    GTEST_SKIP() << "this machine has a GPU";
  } catch (const Unsupported&) {
    const CommandResult result = sweep("--kernel cuda");
    EXPECT_EQ(result.status, 3);
    EXPECT_THAT(result.err, HasSubstr("GPU"));
    EXPECT_FALSE(std::filesystem::exists(folder / "rows.csv"));
  }
}

TEST_F(SweepCommand, EmulatedRowsHaveCountersAndNoTime) {
  if (describe_cuda_kernels().empty()) GTEST_SKIP() << "this build has no CUDA";
  const CommandResult result = sweep("--device emulator --prompt 70 --decode 1");
  ASSERT_EQ(result.status, 0) << result.err;
  EXPECT_THAT(column("kernel"), Each("cuda"));
  for (const char* timed : {"time_us", "gflops", "gb_per_s", "pct_of_limit", "noise_pct"}) {
    EXPECT_THAT(column(timed), Each("")) << timed;
  }
  EXPECT_THAT(column("spill_bytes"), Each("0"));
  EXPECT_GT(parse_integer(column("mma_instructions", "prefill")[0]), 0);
  EXPECT_THAT(column("mma_instructions", "append"), ElementsAre("0"));
  EXPECT_THAT(column("sectors_written", "append"), ElementsAre(to_text(71 * 2 * 128 * 2 / 32)));
}

}  // namespace
}  // namespace attnlab

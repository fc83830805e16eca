#include "bench/sweep/summary.h"

#include "bench/results/standing.h"
#include "tests/support/assertions.h"

namespace attnlab {
namespace {

Row timed_row(const char* window, const char* chunk, std::optional<Slowdown> slowdown,
              const char* noise = "2") {
  Row row = Cells{{"phase", "prefill"}, {"window", window},    {"chunk", chunk},
                  {"status", "ok"},     {"time_us", "1"},      {"tokens_per_s", "250"},
                  {"noise_pct", noise}, {"pct_of_limit", "60"}};
  if (slowdown) set_standing(row, *slowdown, slowdown->high == 1);
  return row;
}

TEST(Summary, NamesTheBestOfEachWorkloadAndItsTies) {
  const Slowdown best, tied{1.02, 0.98, 1.06}, slower{2.5, 2.4, 2.6};
  const std::vector<Row> rows{
      timed_row("8", "16", slower), timed_row("8", "64", best),
      timed_row("8", "32", tied),   timed_row("9", "16", best),
      timed_row("9", "64", tied),   timed_row("none", "16", {}),
      timed_row("none", "64", {}),  Cells{{"status", "skipped"}, {"reason", "too big"}}};
  EXPECT_EQ(summarise(rows),
            "workload     phase    best          tied with   tokens/s  of limit  slowest\n"
            "window=8     prefill  chunk=64      chunk=32    250       60%       2.50x\n"
            "window=9     prefill  chunk=16      all 2 tied  250       60%       tied\n"
            "window=none  prefill  not compared  -           250       60%       -\n"
            "\n"
            "8 rows: 7 ok, 0 wrong, 1 skipped\n"
            "  1 skipped: too big\n");
}

TEST(Summary, SaysWhenTheMachineWasTooBusyToTell) {
  const std::vector<Row> rows{timed_row("8", "16", Slowdown{}),
                              timed_row("8", "64", Slowdown{1.2, 0.9, 1.6}, "25")};
  EXPECT_THAT(summarise(rows),
              testing::HasSubstr(
                  "too busy to tell (times varied by 25%): 1 tied row may be up to 1.60x slower"));
}

TEST(Summary, LabelsLeaveOutAxesThatFollowFromOthers) {
  const std::vector<Row> rows{Cells{{"layout", "nhd"}, {"k_strides", "1:2:3"}},
                              Cells{{"layout", "hnd"}, {"k_strides", "3:2:1"}}};
  EXPECT_THAT(distinguishing_labels(rows), testing::ElementsAre("layout=nhd", "layout=hnd"));
}

}  // namespace
}  // namespace attnlab

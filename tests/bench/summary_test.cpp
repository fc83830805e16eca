#include "bench/sweep/sweep.h"

#include "tests/support/assertions.h"

namespace attnlab {
namespace {

Row timed_row(const char* window, const char* chunk, const char* speed) {
  return Cells{{"phase", "prefill"}, {"window", window},    {"chunk", chunk},
               {"status", "ok"},     {"time_us", "1"},      {"tokens_per_s", speed},
               {"noise_pct", "2"},   {"pct_of_limit", "60"}};
}

TEST(Summary, NamesTheWinnerOfEachWorkloadAndFlagsNoise) {
  const std::vector<Row> rows{timed_row("8", "16", "100"), timed_row("8", "64", "250"),
                              timed_row("none", "16", "103"), timed_row("none", "64", "100"),
                              Cells{{"status", "skipped"}, {"reason", "too big"}}};
  EXPECT_EQ(summarise(rows),
            "workload     phase    fastest   tokens/s  of limit  over slowest\n"
            "window=8     prefill  chunk=64  250       60%       2.50x\n"
            "window=none  prefill  chunk=16  103       60%       1.03x (noise)\n"
            "\n"
            "5 rows: 4 ok, 0 wrong, 1 skipped\n"
            "  1 skipped: too big\n");
}

TEST(Summary, LabelsLeaveOutAxesThatFollowFromOthers) {
  const std::vector<Row> rows{Cells{{"layout", "nhd"}, {"k_strides", "1:2:3"}},
                              Cells{{"layout", "hnd"}, {"k_strides", "3:2:1"}}};
  EXPECT_THAT(distinguishing_labels(rows), testing::ElementsAre("layout=nhd", "layout=hnd"));
}

}  // namespace
}  // namespace attnlab

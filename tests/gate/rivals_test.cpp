// Sweeps on a made-up kernel, whose times are known.
#include "bench/results/results_file.h"
#include "bench/results/standing.h"
#include "bench/sweep/sweep.h"
#include "scenarios/grid.h"
#include "tests/support/assertions.h"
#include "tests/support/command.h"

namespace attnlab {
namespace {

using testing::ElementsAre;

/// A token takes as many microseconds as the chunk has whole hundreds.
class MadeUpRunner final : public PointRunner {
 public:
  std::vector<int64_t> chunks;  ///< in the order of the calls
  int64_t wrong_at_call = -1;

  KernelChoice complete(const KernelChoice& /*choice*/) override {
    return {"made-up", DeviceKind::cpu};
  }
  void require_runnable(const Point& /*point*/) override {}

  std::vector<Row> run(const Point& point, const MeasureOptions& /*options*/) override {
    const int64_t hundreds = point.run.chunk / 100;
    PhaseResult decode{.phase = Phase::decode,
                       .verification = {.rows_checked = 1},
                       .seconds = {1e-6 * static_cast<double>(hundreds * point.batch)}};
    if (hundreds == 0) decode = {Phase::decode, Status::skipped, "too small"};
    if (std::ssize(chunks) == wrong_at_call) decode = {Phase::decode, Status::wrong, "a race"};
    chunks.push_back(point.run.chunk);
    return {make_row(point, decode, {}, {}),
            make_row(point, {Phase::append, Status::skipped}, {}, {})};
  }
};

class Rivals : public testing::Test {
 protected:
  std::vector<Row> sweep(const Settings& lists, SweepOptions options = {}) {
    Grid grid{{"decode", {"1"}}};
    for (const auto& [name, list] : lists) set_axis(grid, find_axis(name), list);
    options.quiet = true;
    return run_sweep(expand({grid}, {}), runner, options);
  }

  static std::vector<std::string> cells(std::span<const Row> rows, const std::string& name) {
    std::vector<std::string> found;
    for (const Row& row : rows) {
      if (row[column::phase] == Phase::decode) found.push_back(row.cell(name));
    }
    return found;
  }

  MadeUpRunner runner;
  ScratchFolder folder;
  const Path file = folder.path() / "out.csv";
};

TEST_F(Rivals, StandByTheTimeForTheSameWork) {
  const std::vector<Row> rows = sweep({{"chunk", "300,100"}, {"batch", "1,4"}});
  EXPECT_THAT(cells(rows, "slowdown"), ElementsAre("3.0000", "1.0000", "3.0000", "1.0000"));
  EXPECT_THAT(cells(rows, "standing"), ElementsAre("slower", "best", "slower", "tied"));
  EXPECT_THAT(cells(rows, "time_us"), ElementsAre("3.000", "1.000", "12.000", "4.000"));
}

TEST_F(Rivals, TakeTurnsInChangingOrder) {
  EXPECT_THAT(cells(sweep({{"chunk", "100,101"}}, {.measure = {.repeats = 40}}), "repeats"),
              ElementsAre("40", "40"));
  std::set<std::pair<int64_t, int64_t>> rounds;
  for (size_t call = 0; call < runner.chunks.size(); call += 2)
    rounds.emplace(runner.chunks[call], runner.chunks[call + 1]);
  EXPECT_THAT(rounds, ElementsAre(std::pair(100, 101), std::pair(101, 100)));
}

TEST_F(Rivals, OneThatGoesWrongInARoundHasNoTimeOrStanding) {
  runner.wrong_at_call = 4;
  const std::vector<Row> rows = sweep({{"chunk", "100,200"}});
  EXPECT_THAT(cells(rows, "status"), testing::UnorderedElementsAre("ok", "wrong"));
  EXPECT_THAT(cells(rows, "standing"), testing::UnorderedElementsAre("best", ""));
  EXPECT_THAT(cells(rows, "time_us"), testing::Contains(""));
}

TEST_F(Rivals, TheFileHasTheSweepsOrderThoughWorkloadsInterleave) {
  sweep({{"batch", "1,2"}, {"context", "5,6"}, {"chunk", "100"}}, {.output = file});
  const std::vector<Row> rows = read_results(file).rows;
  EXPECT_THAT(cells(rows, "batch"), ElementsAre("1", "1", "2", "2"));
  EXPECT_THAT(cells(rows, "standing"), ElementsAre("best", "best", "tied", "tied"));
}

TEST_F(Rivals, ResumingRanksTheFinishedAmongTheNew) {
  sweep({{"chunk", "200"}}, {.output = file});
  sweep({{"chunk", "200,100"}}, {.output = file, .resume = true});
  const std::vector<Row> rows = read_results(file).rows;
  EXPECT_THAT(cells(rows, "standing"), ElementsAre("slower", "best"));
  EXPECT_THAT(cells(rows, "repeats"), ElementsAre("1", "4"));

  runner.chunks.clear();
  sweep({{"chunk", "200,100"}}, {.output = file, .resume = true});
  EXPECT_THAT(runner.chunks, testing::IsEmpty());
}

TEST_F(Rivals, ResumingKeepsEveryByteOfRowsWhoseStandingsHold) {
  for (const char* chunks : {"100,200,101", "200,100,101"}) {
    const std::vector<Row> whole = sweep({{"chunk", chunks}}, {.output = file});
    const std::string start =
        format_rows(std::span(whole).first(2), names_of(columns_of(of_sweep)));
    folder.write("out.csv", start);
    const std::vector<Row> rows = sweep({{"chunk", chunks}}, {.output = file, .resume = true});
    EXPECT_THAT(folder.read("out.csv"), testing::StartsWith(start));
    EXPECT_EQ(best_of(rivals_among(list_of(rows)).at(0))->text(column::chunk), "100");
  }
}

TEST_F(Rivals, ResumingWithoutTheEarlierBestCrownsNoOther) {
  sweep({{"chunk", "100,300"}}, {.output = file});
  const std::vector<Row> rows = sweep({{"chunk", "300,200"}}, {.output = file, .resume = true});
  EXPECT_THAT(cells(rows, "slowdown"), ElementsAre("1.5000", "1.0000"));
  const std::vector<Row> all = read_results(file).rows;
  EXPECT_EQ(best_of(rivals_among(list_of(all)).at(0)), nullptr);
}

TEST_F(Rivals, ShardsAreComparedThroughAYardstick) {
  std::vector<Path> pieces;
  for (const int64_t index : {1, 2, 3}) {
    pieces.push_back(folder.path() / to_text(index));
    sweep({{"chunk", "1,400,200,100,101,800"}},
          {.output = pieces.back(), .shard = Shard{index, 3}});
  }
  const Merged merged = merge_results(pieces);
  std::vector<Row> rows = ResultsTable(merged.csv).rows;
  std::ranges::stable_sort(rows, {}, [](const Row& row) { return row.number(column::chunk); });
  EXPECT_THAT(cells(rows, "standing"),
              ElementsAre("", "best", "tied", "slower", "slower", "slower"));
  EXPECT_THAT(cells(rows, "slowdown"),
              ElementsAre("", "1.0000", "1.0000", "2.0000", "4.0000", "8.0000"));
  EXPECT_THAT(merged.warnings, testing::IsEmpty());
}

TEST_F(Rivals, SeparateSweepsAreNotComparedByMerging) {
  const std::vector<Path> files{file, folder.path() / "other.csv"};
  sweep({{"chunk", "100"}}, {.output = files[0]});
  sweep({{"chunk", "200"}}, {.output = files[1]});
  const Merged merged = merge_results(files);
  EXPECT_THAT(cells(ResultsTable(merged.csv).rows, "standing"), ElementsAre("", ""));
  EXPECT_THAT(merged.warnings, ElementsAre(testing::HasSubstr("no standing for 2 rows")));
}

}  // namespace
}  // namespace attnlab

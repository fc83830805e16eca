#include "tests/gate/sample_rows.h"

namespace attnlab {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

class CompareCommand : public testing::Test {
 protected:
  CommandResult compare_files(const std::vector<Row>& before, const std::vector<Row>& after,
                              const std::string& flags = "") {
    folder.write("old.csv", csv_of(before));
    folder.write("new.csv", csv_of(after));
    return run_attnlab(folder, "compare old.csv new.csv " + flags);
  }

  /// One of two rows changes its cells.
  CommandResult compare_cells(const Cells& before, const Cells& after,
                              const std::string& flags = "") {
    const Row other = sample_row({{"chunk", "8"}});
    return compare_files({sample_row({}, before), other}, {other, sample_row({}, after)}, flags);
  }

  ScratchFolder folder;
};

TEST_F(CompareCommand, FailsOnGrowthPastTheMarginInEachExactFigure) {
  for (const std::string column : {"cache_bytes", "workspace_bytes", "spill_bytes", "sectors_read",
                                   "sectors_written", "bank_conflicts", "instructions"}) {
    const CommandResult result = compare_cells({{column, "1000"}}, {{column, "1011"}});
    EXPECT_EQ(result.status, 1) << column;
    EXPECT_THAT(result.out, ContainsRegex("chunk=512 +" + column + " +1000 +1011 +\\+1.1%"));
  }
  EXPECT_EQ(compare_cells({}, {{"cache_bytes", "1010"}}).status, 0);
  EXPECT_EQ(compare_cells({}, {{"cache_bytes", "10"}}).status, 0);
  EXPECT_EQ(compare_cells({}, {{"cache_bytes", "1100"}}, "--margin 10%").status, 0);
  EXPECT_EQ(compare_cells({{"spill_bytes", "0"}}, {{"spill_bytes", "4"}}, "--margin 50").status, 1);
  EXPECT_EQ(compare_cells({{"cache_bytes", "1.23456E+11"}}, {{"cache_bytes", "123456400000"}},
                          "--margin 0")
                .status,
            0);
}

TEST_F(CompareCommand, AFigureInOnlyOneFileLeavesItsRowInconclusive) {
  const Cells with{{"sectors_read", "5"}, {"sectors_written", "5"}};
  for (const CommandResult& result : {compare_cells(with, {}, "--fail-on inconclusive"),
                                      compare_cells({}, with, "--fail-on inconclusive")}) {
    EXPECT_EQ(result.status, 1);
    EXPECT_THAT(result.out, ContainsRegex("file has no sectors_read.* 1 inconclusive"));
  }
}

TEST_F(CompareCommand, FailsOnWrongMissingAndNewlySkippedRows) {
  const Cells skipped{{"status", "skipped"}};
  EXPECT_EQ(compare_cells({}, {{"status", "wrong"}}).status, 1);
  EXPECT_EQ(compare_cells({{"status", "wrong"}}, {{"status", "wrong"}}).status, 1);
  EXPECT_EQ(compare_cells({{"status", "wrong"}}, {}).status, 0);
  EXPECT_EQ(compare_cells({}, skipped).status, 1);
  EXPECT_EQ(compare_cells(skipped, skipped).status, 0);
  EXPECT_EQ(compare_cells(skipped, skipped, "--fail-on skipped").status, 1);

  const std::vector<Row> one{sample_row({})};
  const std::vector<Row> two{sample_row({}), sample_row({{"batch", "2"}})};
  EXPECT_EQ(compare_files(one, two).status, 0);
  EXPECT_EQ(compare_files(one, {}).status, 1);
  EXPECT_THAT(compare_files(two, one).out, ContainsRegex("batch=2 +missing row"));
  EXPECT_THAT(compare_files(one, {sample_row({{"threads", "8"}})}).out,
              HasSubstr("differ in threads: 2, now 8"));
}

TEST_F(CompareCommand, GatesTheCompilersFiguresWithinOneToolchain) {
  const Cells before{{"instructions", "100"}, {"sectors_read", "100"}};
  const CommandResult result = compare_cells(
      before, {{"instructions", "200"}, {"sectors_read", "100"}, {"toolchain", "g++ 14"}});
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(
      result.out,
      HasSubstr("instructions is not gated, because the toolchain differs: g++ 12, now g++ 14"));
  EXPECT_EQ(compare_cells(before, {{"sectors_read", "200"}, {"toolchain", "g++ 14"}}).status, 1);
}

TEST_F(CompareCommand, AnotherProcessorsCodePathMayNeedMoreWorkspace) {
  Cells after{{"workspace_bytes", "2000"}, {"variant", "narrow"}};
  EXPECT_EQ(compare_cells({}, after).status, 1);
  after["hardware"] = "Graviton";
  EXPECT_EQ(compare_cells({}, after).status, 0);
}

TEST_F(CompareCommand, GatesTimesOnlyWhenAskedAndOnTheSameHardware) {
  Cells slower{{"time_us", "201"}};
  const CommandResult shown = compare_cells({}, slower);
  EXPECT_EQ(shown.status, 0);
  EXPECT_THAT(shown.out, ContainsRegex("100.5 +201 +2.00x"));
  EXPECT_EQ(compare_cells({}, slower, "--time-margin 10").status, 1);
  EXPECT_THAT(compare_cells({}, {{"time_us", "112"}}, "--time-margin 10").out,
              HasSubstr("1 inconclusive"));

  slower["hardware"] = "Graviton";
  const CommandResult moved = compare_cells({}, slower, "--time-margin 10");
  EXPECT_EQ(moved.status, 0);
  EXPECT_THAT(moved.out, HasSubstr("the hardware differs: Zen, now Graviton"));
  EXPECT_EQ(compare_cells({}, slower, "--time-margin 10 --fail-on inconclusive").status, 1);
}

TEST_F(CompareCommand, UsersTextStaysTextInMarkdownAndOnTheTerminal) {
  const CommandResult result = compare_cells(
      {}, {{"status", "wrong"}, {"reason", "<img> | [a](b) *c* @d \x1b[2J"}}, "--markdown out.md");
  EXPECT_THAT(result.out, testing::Not(HasSubstr("\x1b")));
  EXPECT_THAT(folder.read("out.md"), testing::StartsWith("### Exact gate: 1 failure\n"));
  EXPECT_THAT(folder.read("out.md"),
              HasSubstr(R"(| &#60;img&#62; \| \[a\](b) \*c\* @&#8203;d \\x1b\[2J |)"));
}

TEST_F(CompareCommand, RefusesWhatCouldOnlyPassByAccident) {
  const Row row = sample_row({});
  const Row skipped = sample_row({}, {{"status", "skipped"}});
  EXPECT_THAT(compare_files({}, {row}).err, HasSubstr("the old file has no rows"));
  EXPECT_THAT(compare_files({row}, {row, row}).err, HasSubstr("lines 2 and 3 of the new file"));
  EXPECT_EQ(compare_files({skipped}, {skipped}).status, 3);
  EXPECT_EQ(compare_files({row}, {row}, "--markdown old.csv").status, 2);
  EXPECT_EQ(folder.read("old.csv"), csv_of({row}));
}

}  // namespace
}  // namespace attnlab

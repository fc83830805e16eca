#include <set>

#include "bench/sweep/shard.h"
#include "scenarios/scenario.h"
#include "tests/gate/sample_rows.h"

namespace attnlab {
namespace {

using testing::HasSubstr;

TEST(Shard, DealsEachPointOnceAndEvensOutTheCost) {
  const std::vector<Point> points = expand(load_scenario("default").grids, {});
  std::multiset<std::string> dealt, all;
  for (const Point& point : points) all.insert(row_key(to_settings(point)));
  std::vector<double> costs(4);
  for (int64_t index = 0; index < 4; ++index) {
    for (const Point& point : plan_shard(points, {index + 1, 4}).points) {
      dealt.insert(row_key(to_settings(point)));
      costs[index] += rough_cost(point);
    }
  }
  EXPECT_EQ(dealt, all);
  EXPECT_LT(std::ranges::max(costs) / std::ranges::min(costs), 1.1);
}

class MergeCommand : public testing::Test {
 protected:
  /// Six points of two rows each. Those with a rotating cache are skipped.
  CommandResult sweep_shard(const std::string& shard, const std::string& flags) {
    return run_attnlab(folder, "sweep --cache rotating,paged --batch 1,2,3 --repeats 1" +
                                   one_token + "--shard " + shard + " " + flags);
  }

  CommandResult merge(const std::string& files) {
    return run_attnlab(folder, "merge -o all.csv " + files);
  }

  ScratchFolder folder;
};

TEST_F(MergeCommand, FindsAnAbsentShardAndAKilledOneUntilTheyAreRun) {
  ASSERT_EQ(sweep_shard("1/3", "-o 1.csv").status, 0);
  ASSERT_EQ(sweep_shard("3/3", "-o 3.csv").status, 0);
  const std::string whole = folder.read("3.csv");
  folder.write("3.csv", whole.substr(0, whole.size() - 5));
  const CommandResult gaps = merge("1.csv 3.csv");
  EXPECT_EQ(gaps.status, 1);
  EXPECT_THAT(gaps.err, HasSubstr("gap: no rows from shard 2 of 3\n"));
  EXPECT_THAT(gaps.err, HasSubstr("gap: shard 3 of 3 has 3 of its 4 rows"));

  EXPECT_THAT(sweep_shard("2/3", "-o 3.csv --resume").err, HasSubstr("its shard is '3 of 3'"));
  ASSERT_EQ(sweep_shard("3/3", "-o 3.csv --resume").status, 0);
  ASSERT_EQ(sweep_shard("2/3", "-o 2.csv").status, 0);
  const CommandResult complete = merge("1.csv 2.csv 3.csv");
  EXPECT_EQ(complete.status, 0);
  EXPECT_EQ(complete.err, "12 rows: 6 ok, 0 wrong, 6 skipped\n");
}

TEST_F(MergeCommand, KeepsALastRowThatLacksOnlyItsLineEnd) {
  const std::string whole = csv_of(
      {sample_row({}), sample_row({{"batch", "2"}}, {{"status", "wrong"}, {"reason", "a, b"}})});
  folder.write("edited.csv", whole.substr(0, whole.size() - 2));
  EXPECT_EQ(merge("edited.csv").status, 1);
  EXPECT_EQ(folder.read("all.csv"), whole);
  folder.write("torn.csv", whole.substr(0, whole.rfind("b\"")));
  EXPECT_EQ(merge("torn.csv").err,
            "warning: the last row of torn.csv is cut short, and is left out\n1 row: 1 ok, 0 "
            "wrong, 0 skipped\n");
}

TEST_F(MergeCommand, ShardsPastThePointsAreEmptyAndBadOnesAreRefused) {
  EXPECT_EQ(sweep_shard("7/9", "-o 7.csv").status, 0);
  EXPECT_EQ(folder.read("7.csv"), csv_of({}));
  for (const char* shard : {"0/3", "4/3", "3", "a/b"})
    EXPECT_EQ(sweep_shard(shard, "").status, 2) << shard;
}

TEST_F(MergeCommand, AnotherSweepsShardFillsNoGap) {
  const auto piece = [](const char* batch, const char* sweep, const char* shard) {
    return csv_of({sample_row({{"batch", batch}},
                              {{"sweep_id", sweep}, {"shard", shard}, {"shard_rows", "1"}})});
  };
  folder.write("a.csv", piece("1", "sa", "1 of 2"));
  folder.write("b.csv", piece("2", "sb", "2 of 2"));
  EXPECT_THAT(merge("a.csv b.csv").err, HasSubstr("no rows from shard 2 of 2 of sweep sa"));
}

TEST_F(MergeCommand, ReportsDuplicatesAndMixedHardwareAndNeverHidesAWrongRow) {
  std::vector<std::string> columns = result_columns();
  columns.emplace_back("note");
  folder.write("a.csv", csv_of({sample_row({}, {{"status", "wrong"}, {"note", "=1+1"}}),
                                sample_row({{"batch", "2"}})},
                               columns));
  folder.write("b.csv",
               csv_of({sample_row({}), sample_row({{"batch", "2"}}, {{"hardware", "Graviton"}})}));
  const CommandResult result = merge("a.csv b.csv");
  EXPECT_EQ(result.status, 1);
  EXPECT_EQ(result.err,
            "warning: 2 duplicate rows in b.csv; one of each is kept\n"
            "warning: mixed hardware on the cpu: Graviton (1 row), Zen (1 row)\n"
            "2 rows: 1 ok, 1 wrong, 0 skipped\n");
  EXPECT_THAT(folder.read("all.csv"), HasSubstr(",'=1+1\r\n"));
  EXPECT_EQ(merge("a.csv all.csv").status, 2);
}

}  // namespace
}  // namespace attnlab

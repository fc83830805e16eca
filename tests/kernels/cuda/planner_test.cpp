#include "kernels/cuda/tiled/planner.h"

#include <random>
#include <set>

#include "kernels/cuda/hopper/schedule.h"
#include "tests/support/assertions.h"

namespace attnlab::cuda {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::Field;
using testing::IsEmpty;
using testing::SizeIs;

/// Dim 128 on 132 multiprocessors.
constexpr std::array<CodePathShape, path_count> shapes = {{{128, 64, 264}, {16, 64, 396}}};

constexpr attnlab_problem causal = {.q_heads = 32, .kv_heads = 8, .causal = 1, .lookahead = -1};

WorkList planned(attnlab_problem problem, const std::vector<Lengths>& batch,
                 const char* tuning = "") {
  std::vector<attnlab_sequence> sequences;
  int64_t tokens = 0;
  for (const auto& [q_len, kv_len, q_offset] : batch) {
    sequences.push_back({tokens, q_len, q_offset, kv_len});
    tokens += q_len;
  }
  problem.batch = std::ssize(sequences);
  problem.sequences = sequences.data();
  return plan_work(problem, shapes, parse_tuning(tuning));
}

std::vector<int> first_keys(const WorkItem& item) {
  std::vector<int> keys;
  for (int tile = item.tiles.begin; tile < item.tiles.end; ++tile) {
    keys.push_back(item.walk.first_key_of(tile, 64));
  }
  return keys;
}

std::array<int64_t, 4> spans(const attnlab_problem& problem, int64_t position, int64_t kv_len) {
  const auto [sinks, recent] = visible_keys(problem, {.q_offset = position, .kv_len = kv_len}, 0);
  return {sinks.begin, sinks.end, recent.begin, recent.end};
}

TEST(CudaDivisor, AgreesWithDivisionAroundEveryKindOfEdge) {
  for (const int value : {1, 2, 3, 7, 16, 17, 641, 65535, 65537, (1 << 30) - 1, 1 << 30}) {
    const int last = INT32_MAX / value * value;
    for (const int number : {0, 1, value - 1, value, value + 1, last - 1, last, INT32_MAX}) {
      EXPECT_EQ(Divisor(value).quotient(number), number / value) << number << " / " << value;
      EXPECT_EQ(Divisor(value).remainder(number), number % value) << number << " % " << value;
    }
  }
}

TEST(CudaVisibleKeys, SinksJoinTheWindowWhenTheyTouchIt) {
  attnlab_problem problem = causal;
  problem.window = 10;
  problem.sink_tokens = 4;
  EXPECT_THAT(spans(problem, 13, 100), ElementsAre(0, 0, 0, 14));
  EXPECT_THAT(spans(problem, 14, 100), ElementsAre(0, 4, 5, 15));
  EXPECT_THAT(spans(problem, 500, 100), ElementsAre(0, 4, 0, 0));
  EXPECT_THAT(spans(problem, -1, 100), Each(0));
}

TEST(CudaVisibleKeys, TheLargestOptionsDoNotOverflow) {
  const attnlab_problem problem = {
      .window = INT64_MAX, .lookahead = INT64_MAX, .local_block = INT64_MAX};
  EXPECT_THAT(spans(problem, INT64_MAX - 1, 100), ElementsAre(0, 0, 0, 100));
  EXPECT_THAT(spans(problem, INT64_MIN, 100), Each(0));
}

TEST(CudaPlanner, EachSequenceTakesThePathThatFitsItsRows) {
  const WorkList work = planned(causal, {{4, 100}, {0, 50}, {5, 100}, {1, 0}});
  EXPECT_THAT(work.items[decode_path],
              ElementsAre(Field(&WorkItem::sequence, 0), Field(&WorkItem::sequence, 3)));
  EXPECT_THAT(work.items[prefill_path], ElementsAre(Field(&WorkItem::sequence, 2)));
}

TEST(CudaPlanner, TheWalkJumpsFromTheSinksToTheWindow) {
  attnlab_problem problem = causal;
  problem.window = 100;
  problem.sink_tokens = 70;
  EXPECT_THAT(first_keys(planned(problem, {{1, 6500}}).items[decode_path].at(0)),
              ElementsAre(0, 64, 6400, 6464));
}

TEST(CudaPlanner, LongestItemsComeFirst) {
  const auto items = planned(causal, {{4096, 4096}}).items[prefill_path];
  ASSERT_THAT(items, SizeIs(128));
  for (int index = 0; index < 128; ++index) EXPECT_EQ(items[index].tiles.size(), 64 - index / 2);
}

TEST(CudaPlanner, SplitsFillOneWaveAndNoMore) {
  EXPECT_THAT(planned(causal, {{1, 32768}}).items[decode_path], SizeIs(396 / 8));
  EXPECT_THAT(planned(causal, std::vector<Lengths>(16, {1, 4096})).splits,
              testing::AllOf(SizeIs(16), Each(Field(&SplitRows::parts, 3))));
  EXPECT_THAT(planned(causal, std::vector<Lengths>(64, {1, 4096})).splits, IsEmpty());
  EXPECT_THAT(planned(causal, {{1, 400}}).splits, IsEmpty());
}

TEST(CudaPlanner, OneLongSequenceAmongShortOnesIsSplit) {
  std::vector<Lengths> batch(100, {1, 128});
  batch[50] = {1, 65536};
  const WorkList work = planned(causal, batch);
  ASSERT_THAT(work.splits, SizeIs(1));
  EXPECT_EQ(work.splits[0].rows.first_token, 50);
  EXPECT_GT(work.splits[0].parts, 32);
}

TEST(CudaPlanner, BatchInvariantSplitsAreThoseOfASequenceAlone) {
  attnlab_problem problem = causal;
  problem.features = ATTNLAB_BATCH_INVARIANT;
  const int alone = planned(causal, {{1, 4096}}).splits.at(0).parts;
  EXPECT_THAT(planned(problem, std::vector<Lengths>(64, {1, 4096})).splits,
              testing::AllOf(SizeIs(64), Each(Field(&SplitRows::parts, alone))));
}

/// The keys that row `row` of a lone sequence is given by all the items, as the kernel finds them.
std::multiset<int> keys_given(const WorkList& work, int row, int group) {
  const VisibleKeys<int>& visible = work.visible.at(row / group);
  std::multiset<int> keys;
  for (const auto& items : work.items) {
    for (const WorkItem& item : items) {
      const int first_row = item.rows.first_token * group + item.rows.first_head;
      if (row < first_row || row >= first_row + item.rows.rows) continue;
      for (const int first : first_keys(item)) {
        for (int key = first; key < first + 64; ++key) {
          const bool seen = item.unmasked.contains(key) || visible.contains(key);
          if (seen) keys.insert(item.loaded.contains(key) ? key : -1);
        }
      }
    }
  }
  return keys;
}

TEST(CudaPlanner, EveryRowGetsEachOfItsKeysOnce) {
  std::mt19937 random(1);
  const auto below = [&](int end) { return static_cast<int>(random() % end); };
  const auto sometimes = [&](int end) { return below(2) * below(end); };
  for (int trial = 0; trial < 300; ++trial) {
    const int group = 1 + below(9);
    const attnlab_problem problem = {.q_heads = group,
                                     .kv_heads = 1,
                                     .causal = below(4) > 0,
                                     .prefix = sometimes(200),
                                     .window = sometimes(200),
                                     .sink_tokens = sometimes(100),
                                     .lookahead = -1,
                                     .local_block = sometimes(400)};
    const Lengths lengths = {1 + sometimes(150), below(600), below(700) - 50};
    const WorkList work = planned(problem, {lengths}, trial % 2 == 0 ? "" : "splits=3");
    for (int row = below(16) % group; row < lengths.q_len * group; row += 1 + below(60)) {
      std::multiset<int> expected;
      for (int key = 0; key < lengths.kv_len; ++key) {
        if (work.visible[row / group].contains(key)) expected.insert(key);
      }
      ASSERT_EQ(keys_given(work, row, group), expected) << "trial " << trial << ", row " << row;
    }
  }
}

TEST(CudaTuning, BadOptionsAreNamed) {
  EXPECT_THROWS(std::invalid_argument, parse_tuning("splits=2;tile=3"), "option 'tile'");
  EXPECT_THROWS(std::invalid_argument, parse_tuning("path=fast"), "prefill or decode, not 'fast'");
  for (const char* text : {"splits", "splits=0", "splits=2x", "splits=99999999999"}) {
    EXPECT_THROWS(std::invalid_argument, parse_tuning(text), "must be a positive integer");
  }
}

TEST(HopperSchedule, DealsEveryTaskOnceAndEvenly) {
  attnlab_problem windowed = causal;
  windowed.window = 1024;
  for (const WorkList& work :
       {planned(causal, {{4096, 4096}}), planned(windowed, {{4096, 4096}}),
        planned(causal, {{2000, 2000}, {30, 9000}, {700, 5000}, {100, 100}})}) {
    const std::vector<WorkItem>& items = work.items[prefill_path];
    const Schedule schedule = schedule_tasks(items, 8, 132);
    ASSERT_THAT(schedule.first_tasks, SizeIs(133));
    std::set<std::array<int, 3>> distinct;
    std::vector<int64_t> loads(132);
    for (int block = 0; block < 132; ++block) {
      for (int at = schedule.first_tasks[block]; at < schedule.first_tasks[block + 1]; ++at) {
        const Task& task = schedule.tasks[at];
        distinct.insert({task.rows.first_token, task.tiles.begin, task.kv_head});
        loads[block] += task_cost(task);
      }
    }
    EXPECT_THAT(schedule.tasks, SizeIs(8 * items.size()));
    EXPECT_THAT(distinct, SizeIs(8 * items.size()));
    EXPECT_LE(std::ranges::max(loads), 1.05 * std::ranges::min(loads));
  }
}

}  // namespace
}  // namespace attnlab::cuda

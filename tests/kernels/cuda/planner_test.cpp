// The arithmetic that turns lengths into tasks, which blocks and the host share.
#include "kernels/cuda/tiled/planner.h"

#include <random>

#include "tests/support/assertions.h"

namespace attnlab::cuda {
namespace {

using testing::ElementsAre;
using testing::Field;

constexpr int processors = 132;

/// Dim 128 on an H100.
constexpr BlockShapes h100_shapes = {
    {BlockShape{128, 64, 64, 2, 4}, BlockShape{64, 32, 32, 3, 4}, BlockShape{16, 64, 16, 3, 4}}};

constexpr attnlab_problem causal = {
    .q_heads = 32, .kv_heads = 8, .head_dim = 128, .v_dim = 128, .causal = 1, .lookahead = -1};

std::vector<PlannedLaunch> planned(attnlab_problem problem, const std::vector<Lengths>& batch,
                                   const char* tuning = "",
                                   const BlockShapes& shapes = h100_shapes) {
  std::vector<attnlab_sequence> sequences;
  int64_t tokens = 0;
  for (const auto& [q_len, kv_len, q_offset] : batch) {
    sequences.push_back({tokens, q_len, q_offset, kv_len});
    tokens += q_len;
    problem.table_width = std::max(problem.table_width, kv_len);
  }
  problem.page_size = 1;
  problem.batch = std::ssize(sequences);
  problem.sequences = sequences.data();
  return plan_launches(problem, shapes, parse_tuning(tuning), {processors, 512});
}

int64_t tasks_of(const attnlab_problem& problem, const std::vector<Lengths>& batch) {
  return planned(problem, batch).at(0).tasks;
}

auto on_path(CodePath path) { return Field(&PlannedLaunch::path, path); }

TEST(CudaDivisor, AgreesWithDivisionAroundEveryKindOfEdge) {
  for (const int value : {1, 2, 3, 7, 16, 17, 641, 65535, 65537, (1 << 30) - 1, 1 << 30}) {
    const int last = INT32_MAX / value * value;
    for (const int number : {0, 1, value - 1, value, value + 1, last - 1, last, INT32_MAX}) {
      EXPECT_EQ(Divisor(value).quotient(number), number / value) << number << " / " << value;
      EXPECT_EQ(Divisor(value).remainder(number), number % value) << number << " % " << value;
    }
  }
}

TEST(CudaPlanner, EachSequenceTakesTheLowestShapeThatHoldsItsRows) {
  EXPECT_THAT(planned(causal, {{4, 100}, {0, 50}}), ElementsAre(on_path(decode_path)));
  EXPECT_THAT(planned(causal, {{5, 100}, {16, 100}}), ElementsAre(on_path(medium_path)));
  EXPECT_THAT(planned(causal, {{1, 100}, {17, 100}}),
              ElementsAre(on_path(prefill_path), on_path(decode_path)));
}

TEST(CudaPlanner, TwoMediumBlocksReplaceALonePrefillBlock) {
  BlockShapes small = h100_shapes;
  small[prefill_path] = {128, 64, 64, 1, 4};
  small[medium_path] = {64, 32, 32, 2, 4};
  EXPECT_THAT(planned(causal, {{512, 512}}, "", small), ElementsAre(on_path(medium_path)));
  EXPECT_THAT(planned(causal, {{512, 512}}, "path=prefill", small),
              ElementsAre(on_path(prefill_path)));
}

TEST(CudaPlanner, ABatchOfOneFillsEveryMultiprocessorInOneWave) {
  for (const auto& [q_heads, kv_heads] : {std::pair{32, 8}, {16, 1}, {4, 1}, {28, 4}, {32, 32}}) {
    for (const int64_t keys : {4096, 32768, 50000}) {
      attnlab_problem problem = causal;
      problem.q_heads = q_heads;
      problem.kv_heads = kv_heads;
      const int64_t tasks = tasks_of(problem, {{1, keys}});
      EXPECT_GE(tasks, processors) << q_heads << " on " << kv_heads << ", " << keys;
      const int64_t resident = 3 * processors, waves = divide_up(tasks, resident);
      EXPECT_TRUE(waves == 1 || tasks > waves * resident - kv_heads) << tasks;
    }
  }
}

TEST(CudaPlanner, ShortOrManySequencesAreNotSplit) {
  EXPECT_FALSE(planned(causal, {{1, 200}}).at(0).splits);
  EXPECT_FALSE(planned(causal, std::vector<Lengths>(256, {1, 4096})).at(0).splits);
  EXPECT_FALSE(planned(causal, {{4096, 4096}}).at(0).splits);
}

TEST(CudaPlanner, OneLongSequenceAmongShortOnesIsSplit) {
  std::vector<Lengths> batch(100, {1, 128});
  batch[50] = {1, 65536};
  EXPECT_GT(tasks_of(causal, batch), (99 + 32) * 8);
}

TEST(CudaPlanner, BatchInvariantSplitsAreThoseOfASequenceAlone) {
  attnlab_problem problem = causal;
  problem.features = ATTNLAB_BATCH_INVARIANT;
  EXPECT_EQ(planned(problem, std::vector<Lengths>(64, {1, 4096})).back().tasks,
            64 * tasks_of(problem, {{1, 4096}}));
}

TEST(CudaPlanner, BatchInvarianceNeedsAWorkspaceOfFewOutputs) {
  attnlab_problem problem = causal;
  problem.features = ATTNLAB_BATCH_INVARIANT;
  for (const PlannedLaunch& launch : planned(problem, std::vector<Lengths>(256, {32, 32768})))
    EXPECT_LE(launch.part_rows, 17 * 256 * 32 * problem.q_heads);
}

/// Of any lengths within a plan's capacity, each sequence has one launch, whose room suffices.
TEST(CudaPlanner, APlanHasRoomForAnyOtherLengths) {
  std::mt19937 random(1);
  const auto up_to = [&](int most) { return static_cast<int>(random() % (most + 1)); };
  const auto any_size = [&](int most) { return std::min(most, up_to(1 << up_to(17))); };
  for (int trial = 0; trial < 3000; ++trial) {
    attnlab_problem problem = causal;
    problem.kv_heads = 1 + any_size(9);
    problem.q_heads = problem.kv_heads * (1 + any_size(70));
    problem.window = up_to(1) * any_size(9000);
    problem.features = up_to(3) == 0 ? ATTNLAB_BATCH_INVARIANT : 0;
    problem.index_heads = up_to(3) > 0 ? 0 : up_to(1) == 0 ? 1 : problem.q_heads;
    problem.index_width = problem.index_heads > 0 ? 2048 : 0;
    problem.index_block = 1 + up_to(1) * 63;
    const int batch = 1 + any_size(40), q_len = 1 + up_to(1) * any_size(100),
              keys = any_size(200000);
    const auto launches = planned(problem, std::vector<Lengths>(batch, {q_len, keys}),
                                  up_to(5) == 0 ? "splits=3" : "");

    std::vector<std::pair<int, int>> others;
    for (int left = batch * q_len; std::ssize(others) < batch; left -= others.back().first)
      others.emplace_back(any_size(left), up_to(1) == 0 ? keys : any_size(keys));
    std::vector<int> takers(batch);
    for (const auto& [path, schedule, blocks, room, tasks, splits] : launches) {
      int64_t work = 0, part_rows = 0;
      for (const auto& [q, kv] : others) work += schedule.work_of(schedule.size_of(q, kv));
      for (int index = 0; index < batch; ++index) {
        const SequenceSize size = schedule.size_of(others[index].first, others[index].second);
        const int64_t parts = schedule.parts_of(size, static_cast<float>(work));
        takers[index] += parts > 0 ? 1 : 0;
        part_rows += parts > 1 ? parts * size.rows * problem.kv_heads : 0;
      }
      ASSERT_LE(part_rows, room) << "trial " << trial;
    }
    for (int index = 0; index < batch; ++index)
      ASSERT_EQ(takers[index], others[index].first > 0 ? 1 : 0) << "trial " << trial;
  }
}

TEST(CudaKeyWalk, ThePartsOfASplitWalkEachKeyOnce) {
  std::mt19937 random(1);
  const auto below = [&](int end) { return static_cast<int>(random() % end); };
  const auto run_from = [&](int begin) { return Span<int>{begin, begin + below(2) * below(300)}; };
  constexpr int tile_keys = 64, extra = 1 << 20;
  for (int trial = 0; trial < 500; ++trial) {
    const KeyRuns runs = {run_from(below(9)), run_from(400 + below(99)), run_from(0)};
    std::vector<int> expected, walked;
    const auto add = [](std::vector<int>& keys, Span<int> run, int offset) {
      for (int key = run.begin; key < run.end; ++key) keys.push_back(key + offset);
    };
    add(expected, runs.sinks, 0);
    add(expected, runs.recent, 0);
    add(expected, runs.extra, extra);
    const int parts = 1 + below(20);
    for (int part = 0; part < parts; ++part) {
      const KeyWalk walk(runs.share(part, parts, Divisor(16)), Divisor(tile_keys));
      for (int tile = 0; tile < walk.tiles(); ++tile) {
        const Span<int> keys = walk.keys_from(tile, tile_keys);
        add(walked, overlap(keys, {0, keys.begin + tile_keys}), walk.is_extra(tile) ? extra : 0);
      }
    }
    ASSERT_EQ(walked, expected) << "trial " << trial;
  }
}

TEST(CudaTuning, BadOptionsAreNamed) {
  EXPECT_THROWS(std::invalid_argument, parse_tuning("splits=2;tile=3"), "option 'tile'");
  EXPECT_THROWS(std::invalid_argument, parse_tuning("path=fast"),
                "prefill, medium or decode, not 'fast'");
  for (const char* text : {"splits", "splits=0", "splits=2x", "splits=99999999999"}) {
    EXPECT_THROWS(std::invalid_argument, parse_tuning(text), "must be a positive integer");
  }
}

}  // namespace
}  // namespace attnlab::cuda

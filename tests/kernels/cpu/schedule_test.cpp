#include "kernels/cpu/schedule.h"

#include <gtest/gtest.h>

#include <map>
#include <queue>

#include "core/attention/case.h"
#include "core/attention/visible_keys.h"
#include "kernels/cpu/workspace.h"

namespace attnlab::cpu {
namespace {

constexpr Tiling wide_tiling{.panel_rows = 32, .dim_step = 32};

Problem step_of(const std::vector<Lengths>& lengths, const KernelOptions& options,
                const Spec& spec = {}) {
  Problem problem{.layer = {.spec = spec}, .options = options};
  int64_t tokens = 0;
  for (const Lengths& sequence : lengths) {
    problem.sequences.push_back({tokens, sequence.q_len, sequence.q_offset, sequence.kv_len});
    tokens += sequence.q_len;
  }
  return problem;
}

Schedule schedule_of(const std::vector<Lengths>& lengths, const KernelOptions& options) {
  return make_schedule(step_of(lengths, options), wide_tiling);
}

void expect_each_key_once(const Problem& problem) {
  const Schedule schedule = make_schedule(problem, wide_tiling);
  std::map<int64_t, std::map<int64_t, int64_t>> spans_by_row;
  std::map<int64_t, int64_t> kv_len_by_row;
  for (const Task& task : schedule.tasks) {
    ASSERT_LE(task.row_count(), schedule.max_rows);
    std::vector<RowId> ids(task.row_count());
    list_rows(problem, task, ids.data());
    for (const RowId& id : ids) {
      ASSERT_TRUE(spans_by_row[id.index].emplace(task.keys.begin, task.keys.end).second);
      kv_len_by_row[id.index] = problem.sequences[task.sequence].kv_len;
    }
  }
  ASSERT_EQ(std::ssize(spans_by_row), problem.query_tokens() * problem.layer.q_heads);
  for (const auto& [row, spans] : spans_by_row) {
    int64_t covered = 0;
    for (const auto& [begin, end] : spans) {
      ASSERT_EQ(begin, covered);
      covered = end;
    }
    ASSERT_EQ(covered, kv_len_by_row[row]);
  }
}

TEST(CpuSchedule, GivesEveryRowEachOfItsKeysOnce) {
  expect_each_key_once(
      step_of({{300, 900}, {0, 50}, {1, 9000}, {2, 0}, {9, 7000}}, {.threads = 7}));
  for (const int64_t queries : {1, 13, 24})
    expect_each_key_once(step_of({{queries, 2000}}, {.threads = 64}));
}

/// The share of the threads' time that is work, if each takes the next task when it is free and a
/// task takes as long as its rows have visible keys.
double busy_share(const Problem& problem, const Tiling& tiling) {
  const int threads = problem.options.threads;
  std::priority_queue<int64_t, std::vector<int64_t>, std::greater<>> ends(
      {}, std::vector<int64_t>(threads));
  int64_t total = 0, last_end = 0;
  for (const Task& task : make_schedule(problem, tiling).tasks) {
    std::vector<RowId> ids(task.row_count());
    list_rows(problem, task, ids.data());
    int64_t pairs = 0;
    for (const RowId& id : ids) {
      pairs += intersect(task.keys, visible_keys(problem.layer.spec, problem.sequences[0].kv_len,
                                                 id.position, Segment::recent))
                   .size();
    }
    const int64_t end = ends.top() + pairs;
    ends.pop();
    ends.push(end);
    total += pairs;
    last_end = std::max(last_end, end);
  }
  return static_cast<double>(total) / static_cast<double>(last_end * threads);
}

TEST(CpuSchedule, OneRequestKeepsUpToSixtyFourThreadsBusy) {
  struct Shape {
    int64_t q_heads, kv_heads;
    Lengths lengths;
  };
  for (const Shape& shape : std::vector<Shape>{{32, 8, {1, 4096}},
                                               {32, 8, {1, 5000}},
                                               {32, 8, {1, 32768}},
                                               {64, 8, {1, 4096}},
                                               {32, 32, {1, 4096}},
                                               {128, 1, {1, 32768}},
                                               {32, 8, {4, 4096}},
                                               {32, 8, {24, 4096}},
                                               {32, 8, {100, 4096}},
                                               {32, 8, {512, 4096}},
                                               {32, 8, {2048, 2048}}}) {
    for (const int threads : {16, 48, 64}) {
      Problem problem = step_of({shape.lengths}, {.threads = threads});
      problem.layer.q_heads = shape.q_heads;
      problem.layer.kv_heads = shape.kv_heads;
      for (const Tiling& tiling : {wide_tiling, Tiling{.panel_rows = 24, .dim_step = 16}}) {
        EXPECT_GE(busy_share(problem, tiling), 0.8) << fmt::format(
            "{}/{} heads, {} queries on {} keys, {} threads, panels of {}", shape.q_heads,
            shape.kv_heads, shape.lengths.q_len, shape.lengths.kv_len, threads, tiling.panel_rows);
      }
    }
  }
}

TEST(CpuSchedule, ManyPartsAreJoinedByManyThreads) {
  const Schedule schedule = schedule_of({{1, 32768}}, {.threads = 64});
  int64_t joined = 0;
  for (const Split& split : schedule.splits) joined += split.rows.size() * split.parts;
  EXPECT_EQ(joined, schedule.partials);
  EXPECT_GE(schedule.splits.size(), 8U);
}

TEST(CpuSchedule, SplitsALongDecodeOnlyIfThreadsWouldIdle) {
  EXPECT_GE(schedule_of({{1, 32768}}, {.threads = 4}).tasks.size(), 4U);
  EXPECT_TRUE(schedule_of({{1, 32768}}, {.threads = 1}).splits.empty());
  EXPECT_TRUE(schedule_of(std::vector<Lengths>(64, {1, 32768}), {.threads = 4}).splits.empty());
}

TEST(CpuSchedule, SplitsTheWindowAndNotTheContext) {
  const Problem problem = step_of({{1, 80000}}, {.threads = 2}, {.window = 1024, .sink_tokens = 4});
  const Schedule schedule = make_schedule(problem, wide_tiling);
  ASSERT_GE(schedule.tasks.size(), 2U);
  for (const Task& task : schedule.tasks) {
    EXPECT_FALSE(intersect(task.keys, {80000 - 1024, 80000}).empty());
  }
}

TEST(CpuSchedule, StartsWithTheLongestTask) {
  const Schedule schedule = schedule_of({{1, 10}, {2048, 2048}}, {.threads = 2});
  EXPECT_EQ(schedule.tasks.front().rows.end, 2048 * 4);
  EXPECT_EQ(schedule.tasks.back().code_path, CodePath::decode);
}

TEST(CpuSchedule, WorkspaceDoesNotGrowWithTheContext) {
  const auto bytes = [](int64_t q_len, int64_t kv_len) {
    const Problem problem = step_of({{q_len, kv_len}}, {.threads = 2});
    return WorkspaceLayout(problem, wide_tiling, make_schedule(problem, wide_tiling)).bytes();
  };
  EXPECT_EQ(bytes(1, 8000), bytes(1, 8000000));
  EXPECT_EQ(bytes(512, 8000), bytes(512, 8000000));
}

}  // namespace
}  // namespace attnlab::cpu

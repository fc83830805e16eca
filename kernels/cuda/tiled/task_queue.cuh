// Hands a block its tasks, straight from the lengths in device memory.
//
// Tasks are numbered sequence by sequence, and within one from its last tile of rows, which has the
// most keys, to its first. KV heads go fastest. A block finds the task of a number by running sums
// over the sequences, 32 at a time. Its first numbers are fixed, and it draws the rest from a
// counter, so blocks that finish early take more.
#pragma once

#include "kernels/cuda/primitives/warp.cuh"
#include "kernels/cuda/tiled/functions.h"
#include "kernels/cuda/visible_keys.cuh"

namespace attnlab::cuda {

/// A task, and what each of its tokens sees.
template <unsigned Rows>
struct Assignment {
  Task task;
  VisibleKeys<int> visible[Rows];
};

/// Lies in shared memory. One whole warp makes each call.
template <int FixedRounds>
class TaskQueue {
  static_assert(FixedRounds == 1 || FixedRounds == 2);

 public:
  /// `round` counts the block's calls from 0.
  template <unsigned Rows>
  __device__ void take(const TiledArguments& arguments, int round, Assignment<Rows>& next) {
    if (round == 0) open(arguments);
    const int number = draw(arguments, round);
    if (number < uniform(tasks_)) find(arguments, number, round == 0);
    if (number < uniform(tasks_)) {
      const Span<int> queries = place_rows(arguments, next.task);
      walk_keys(arguments, look(arguments, found_.sequence, queries, next.visible), next.task);
    } else {
      next.task.rows.rows = 0;
    }
    __syncwarp();
  }

 private:
  /// What the sequences before `sequence` come to.
  struct Cursor {
    int sequence, tasks, part_rows;
  };

  __device__ static SequenceSize size_of(const TiledArguments& arguments, int sequence) {
    if (sequence >= arguments.schedule.batch) return {};
    const attnlab_sequence& lengths = arguments.sequences[sequence];
    return arguments.schedule.size_of(lengths.q_len, lengths.kv_len);
  }

  __device__ void open(const TiledArguments& arguments) {
    int64_t work = 0;
#pragma unroll 1
    for (int sequence = lane_index(); sequence < arguments.schedule.batch; sequence += warp_lanes)
      work += arguments.schedule.work_of(size_of(arguments, sequence));
    work_ = lanes_sum(work);
    tasks_ = INT32_MAX;
    cursor_ = {};
    __syncwarp();
  }

  /// A second fixed round runs backwards, so that the longest tasks are followed by the shortest.
  __device__ int draw(const TiledArguments& arguments, int round) const {
    const int blocks = gridDim.x;
    if (round < FixedRounds) return round == 0 ? blockIdx.x : 2 * blocks - 1 - blockIdx.x;
    if (uniform(tasks_) <= FixedRounds * blocks) return INT32_MAX;
    // Each task from the last fixed round on leads to one draw, and the last of them leaves 0.
    const int draws = tasks_ - (FixedRounds - 1) * blocks;
    const int drawn = lane_index() == 0 ? atomicInc(arguments.counters.tickets, draws - 1) : 0;
    return FixedRounds * blocks + from_lane(drawn, 0);
  }

  /// A block's numbers only rise, so each search goes on from the last.
  __device__ void find(const TiledArguments& arguments, int number, bool counts_all) {
    const Schedule& schedule = arguments.schedule;
    Cursor at = {uniform(cursor_.sequence), uniform(cursor_.tasks), cursor_.part_rows};
    __syncwarp();
#pragma unroll 1
    while (at.sequence < schedule.batch && (counts_all || at.tasks <= number)) {
      const int sequence = at.sequence + lane_index();
      const SequenceSize size = size_of(arguments, sequence);
      const int parts = schedule.parts_of(size, work_), copies = parts * schedule.kv_heads.value();
      const int tasks = copies * size.row_tiles, part_rows = parts > 1 ? copies * size.rows : 0;
      const Cursor end = {sequence + 1, at.tasks + running_sum(tasks),
                          at.part_rows + running_sum(part_rows)};
      if (end.tasks - tasks <= number && number < end.tasks) {
        if (end.part_rows > arguments.results.part_rows) __trap();  // sequences share rows of q
        cursor_ = at;
        found_ = {sequence, size, parts, number - (end.tasks - tasks), end.part_rows - part_rows};
      }
      at = {at.sequence + int{warp_lanes}, from_lane(end.tasks, warp_lanes - 1),
            from_lane(end.part_rows, warp_lanes - 1)};
    }
    if (counts_all) tasks_ = at.tasks;
    __syncwarp();
  }

  /// Fills in all of the task but its keys, and returns its queries.
  __device__ Span<int> place_rows(const TiledArguments& arguments, Task& task) const {
    const Schedule& schedule = arguments.schedule;
    const auto [sequence, size, parts, index, first_part_row] = found_;
    const attnlab_sequence& lengths = arguments.sequences[sequence];
    if (!arguments.capacity.holds_queries(lengths)) __trap();  // lengths beyond the plan's

    const int kv_head = schedule.kv_heads.remainder(index);
    const unsigned rest = schedule.kv_heads.quotient(index), row_tiles = size.row_tiles;
    const Span<int> rows = schedule.rows_of_tile(size, row_tiles - 1 - rest % row_tiles);
    const int query = schedule.group.quotient(rows.begin);
    const int rows_before = rows.begin * schedule.kv_heads.value() + kv_head * rows.size();
    if (lane_index() == 0) {
      task.rows = {int(lengths.q_begin) + query, schedule.group.remainder(rows.begin), rows.size()};
      task.kv_head = kv_head;
      task.split = {int(rest / row_tiles), parts, first_part_row + rows_before * parts};
      task.sequence = sequence;
      task.first_query = query;
      task.q_offset = lengths.q_offset;
      task.entry_keys = schedule.keys_of_entry(lengths.kv_len);
    }
    return {query, schedule.group.quotient_up(rows.end)};
  }

  struct Seen {
    KeyRuns by_some;
    Span<int> by_all;
  };

  __device__ static void walk_keys(const TiledArguments& arguments, const Seen& seen, Task& task) {
    if (lane_index() != 0) return;
    const Schedule& schedule = arguments.schedule;
    const auto [part, parts, first_row] = task.split;
    const KeyRuns own = parts > 1 ? seen.by_some.share(part, parts, schedule.grain) : seen.by_some;
    const KeyWalk walk(schedule.aligns_tiles ? own.aligned(schedule.tile_keys) : own,
                       schedule.tile_keys);
    task.walk = walk;
    task.unmasked_tiles = walk.tiles_within(seen.by_all, schedule.tile_keys);
  }

  /// Fills `visible` for the queries, a lane to each.
  __device__ static Seen look(const TiledArguments& arguments, int sequence, Span<int> queries,
                              VisibleKeys<int>* visible) {
    const attnlab_sequence& lengths = arguments.sequences[sequence];
    const Tree tree = tree_of(arguments.rules, lengths.q_begin);
    // Which drafts a draft sees is for the mask to find out.
    const Span<int> cached = {0, tree.parents ? int(lengths.q_offset) : INT32_MAX};
    Hull sinks, recent;
    Span<int> by_all = cached;
#pragma unroll 1
    for (int query = queries.begin + lane_index(); query < queries.end; query += warp_lanes) {
      const VisibleKeys<int> keys = visible_at<int>(arguments.rules, sequence, lengths.kv_len,
                                                    lengths.q_offset + tree.depth(query));
      visible[query - queries.begin] = keys;
      sinks.add(overlap(keys.sinks, cached));
      recent.add(overlap(keys.recent, cached));
      by_all = overlap(by_all, keys.recent);
    }
    if (tree.parents) recent.add({cached.end, cached.end + int(lengths.q_len)});

    const Schedule& schedule = arguments.schedule;
    KeyRuns runs = {sinks.of_all_lanes(), recent.of_all_lanes(), {0, schedule.extra_keys}};
    if (runs.sinks.end == runs.recent.begin)
      runs = {{}, {runs.sinks.begin, runs.recent.end}, runs.extra};
    if (schedule.list_width >= 0)
      runs = {{}, {0, schedule.list_width * schedule.keys_of_entry(lengths.kv_len)}, runs.extra};
    by_all = {__reduce_max_sync(all_lanes, by_all.begin), __reduce_min_sync(all_lanes, by_all.end)};
    return {runs, schedule.list_rows > 0 ? Span<int>{} : by_all};
  }

  struct Hull {
    int begin = INT32_MAX, end = 0;

    __device__ void add(Span<int> span) {
      if (!span.empty()) *this = {min(begin, span.begin), max(end, span.end)};
    }
    __device__ Span<int> of_all_lanes() const {
      const int last_end = __reduce_max_sync(all_lanes, end);
      return {min(__reduce_min_sync(all_lanes, begin), last_end), last_end};
    }
  };

  float work_;
  int tasks_;
  Cursor cursor_;
  struct {
    int sequence;
    SequenceSize size;
    int parts;
    int index;  // among the sequence's tasks
    int first_part_row;
  } found_;
};

}  // namespace attnlab::cuda

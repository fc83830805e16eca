// Two choices affect how a row's result is rounded: its code path, and where its keys are split.
// The code path depends on the row's own sequence alone, and with batch_invariant so do the splits.
// How rows and heads are grouped into tasks affects no result, so it always adapts to the batch and
// the thread count.
#include "kernels/cpu/schedule.h"

#include <algorithm>
#include <cmath>

#include "core/run/key_lister.h"

namespace attnlab::cpu {
namespace {

/// The most that a prefill task's queries and outputs take, so that they stay in the second-level
/// cache.
constexpr int64_t task_bytes = 512 << 10;
constexpr int64_t max_task_rows = 512;
/// A decode task reads this much of each token's K or V, so that it uses whole memory pages.
constexpr int64_t decode_run_bytes = 4096;
/// A sequence with more rows than this to a KV head is divided among tasks by rows. Its keys are
/// split only where threads would otherwise idle.
constexpr int64_t max_split_rows = 64;
constexpr int64_t max_parts = 64;
constexpr int64_t min_part_keys = 256;
constexpr int64_t invariant_part_keys = 1024;
/// Tasks to aim for on each thread, so that none waits long for the last one. Prefill aims for
/// fewer, because each of its tasks packs K and V again.
constexpr int64_t tasks_per_thread = 4;
constexpr int64_t parts_per_thread = 8;
/// In pairs of a row and a key. A task below this is not worth a thread of its own.
constexpr double min_task_cost = 1024;
/// The partial rows that one thread joins at a time.
constexpr int64_t partials_per_join = 256;

/// From the first key that the task's rows see in a segment to the last. Spans and trees, which a
/// plan cannot read, may add later ones.
Span reach(const Problem& problem, const Task& task, Segment segment) {
  if (is_listed(problem)) return segment == Segment::recent ? task.keys : Span{};
  const Sequence& sequence = problem.sequences[task.sequence];
  const int64_t first = task.rows.begin / problem.layer.group();
  const int64_t end = ceil_div(task.rows.end, problem.layer.group());
  const Job queries{
      .kv_len = sequence.kv_len, .q_offset = sequence.q_offset + first, .q_len = end - first};
  return intersect(task.keys, visible_keys(problem.layer.spec, queries, segment));
}

double cost(const Problem& problem, const Task& task) {
  double keys = 0;
  for (const Segment segment : segments) keys += reach(problem, task, segment).size();
  return keys * task.row_count();
}

int64_t prefill_task_rows(const Problem& problem, const Tiling& tiling) {
  const Layer& layer = problem.layer;
  const int threads = problem.options.threads;
  const int64_t row_bytes = (layer.head_dim + layer.v_dim) * size_of(DType::f32);
  int64_t rows = std::min(max_task_rows, task_bytes / row_bytes);
  if (threads > 1) {
    rows = std::min(rows, problem.query_tokens() * layer.q_heads / (threads * tasks_per_thread));
  }
  return std::max<int64_t>(rows / tiling.panel_rows, 1) * tiling.panel_rows;
}

int64_t decode_heads(const Layer& layer) {
  const int64_t row_bytes = std::max(layer.codec(Side::k).bytes(), layer.codec(Side::v).bytes());
  return std::clamp<int64_t>(decode_run_bytes / row_bytes, 1, max_decode_heads);
}

/// Cuts `count` into the fewest equal pieces of at most `most`. Returns their size, rounded up to a
/// multiple of `step`.
int64_t even_piece(int64_t count, int64_t most, int64_t step) {
  return round_up(ceil_div(count, ceil_div(count, most)), step);
}

int64_t head_rows(const Problem& problem, int64_t sequence) {
  return problem.sequences[sequence].q_len * problem.layer.group();
}

bool is_decode(int64_t rows, const Tiling& tiling) {
  return rows <= std::max<int64_t>(tiling.panel_rows / 2, 8);
}

/// A task has rows that share a list. Each takes all of it.
std::vector<Task> listed_tasks(const Problem& problem, const Tiling& tiling) {
  const Layer& layer = problem.layer;
  const int64_t lists =
      std::max(problem.extents.indices.heads, problem.extents.extra_indices.heads);
  const int64_t sharing = lists > layer.kv_heads ? 1 : layer.group();
  const bool decode = is_decode(sharing, tiling);
  const int64_t head_step =
      decode && lists <= 1 ? even_piece(layer.kv_heads, decode_heads(layer), 1) : 1;
  std::vector<Task> tasks;
  for (int64_t sequence = 0; sequence < std::ssize(problem.sequences); ++sequence) {
    const Span places{0, most_listed_keys(problem, problem.sequences[sequence])};
    for (int64_t head = 0; head < layer.kv_heads; head += head_step) {
      for (int64_t row = 0; row < head_rows(problem, sequence); row += sharing) {
        tasks.push_back({.code_path = decode ? CodePath::decode : CodePath::prefill,
                         .sequence = sequence,
                         .heads = {head, std::min(head + head_step, layer.kv_heads)},
                         .rows = {row, row + sharing},
                         .keys = places});
      }
    }
  }
  return tasks;
}

/// Tasks that each take all the keys of their rows.
std::vector<Task> whole_tasks(const Problem& problem, const Tiling& tiling) {
  const int64_t heads = problem.layer.kv_heads;
  const int64_t task_rows = prefill_task_rows(problem, tiling);
  std::vector<Task> tasks;
  for (int64_t sequence = 0; sequence < std::ssize(problem.sequences); ++sequence) {
    const int64_t rows = head_rows(problem, sequence);
    if (rows == 0) continue;
    const bool decode = is_decode(rows, tiling);
    const int64_t head_step = decode ? even_piece(heads, decode_heads(problem.layer), 1) : 1;
    const int64_t row_step =
        rows <= max_split_rows ? rows : even_piece(rows, task_rows, tiling.panel_rows);
    for (int64_t head = 0; head < heads; head += head_step) {
      for (int64_t row = 0; row < rows; row += row_step) {
        tasks.push_back({.code_path = decode ? CodePath::decode : CodePath::prefill,
                         .sequence = sequence,
                         .heads = {head, std::min(head + head_step, heads)},
                         .rows = {row, std::min(row + row_step, rows)},
                         .keys = {0, problem.sequences[sequence].kv_len}});
      }
    }
  }
  return tasks;
}

/// What a step costs, and the most that one task should, so that the threads end together.
struct Budget {
  Budget(const Problem& problem, const std::vector<Task>& wholes) {
    for (const Task& whole : wholes) total += cost(problem, whole);
    const int64_t threads = problem.options.threads;
    const int64_t tasks = threads * std::clamp<int64_t>(threads / 2, 1, tasks_per_thread);
    task = std::max(total / static_cast<double>(tasks), min_task_cost);
  }

  int64_t tasks_for(double cost) const { return std::max<int64_t>(std::llround(cost / task), 1); }

  double total = 0;
  double task = 0;
};

int64_t part_count(const Problem& problem, const Task& task, const Budget& budget,
                   const Tiling& tiling) {
  const int64_t keys = reach(problem, task, Segment::recent).size();
  if (keys == 0) return 1;
  const bool is_one_list = is_listed(problem) && problem.sequences[task.sequence].q_len == 1;
  const bool has_few_rows = head_rows(problem, task.sequence) <= max_split_rows || is_one_list;
  if (problem.options.batch_invariant) {
    return has_few_rows ? std::clamp<int64_t>(keys / invariant_part_keys, 1, max_parts) : 1;
  }
  if (problem.options.threads == 1) return 1;
  int64_t wanted = 1;
  if (has_few_rows) {
    const double share = cost(problem, task) / budget.total;
    wanted = static_cast<int64_t>(share * problem.options.threads * parts_per_thread);
  } else if (task.rows.size() <= tiling.panel_rows) {
    wanted = budget.tasks_for(cost(problem, task));
  }
  return std::clamp<int64_t>(std::min(wanted, keys / min_part_keys), 1, max_parts);
}

/// Cuts a task into at most `count`: decode by its heads, and prefill by its panels.
std::vector<Task> pieces_of(const Task& whole, int64_t count, const Tiling& tiling) {
  const bool is_decode = whole.code_path == CodePath::decode;
  Span Task::*const axis = is_decode ? &Task::heads : &Task::rows;
  const Span all = whole.*axis;
  const int64_t step = round_up(ceil_div(all.size(), count), is_decode ? 1 : tiling.panel_rows);
  std::vector<Task> pieces;
  for (int64_t first = all.begin; first < all.end; first += step)
    pieces.emplace_back(whole).*axis = {first, std::min(first + step, all.end)};
  return pieces;
}

/// Splits `whole` into `parts` tasks, which share out `keys`. The first takes all that come before
/// those, and the last all that follow.
void add_parts(const Task& whole, Span keys, int64_t parts, Schedule& schedule) {
  if (parts == 1) return schedule.tasks.push_back(whole);
  const int64_t rows = whole.row_count();
  const int64_t step = even_piece(rows, partials_per_join / parts, 1);
  for (int64_t row = 0; row < rows; row += step)
    schedule.splits.push_back({whole, {row, std::min(row + step, rows)}, parts, schedule.partials});

  const auto cut = [&](int64_t part) {
    if (part == 0 || part == parts) return part == 0 ? 0 : whole.keys.end;
    return round_up(keys.begin + keys.size() * part / parts, max_tile_keys);
  };
  for (int64_t part = 0; part < parts; ++part) {
    Task& task = schedule.tasks.emplace_back(whole);
    task.keys = intersect(whole.keys, {cut(part), cut(part + 1)});
    task.partial = schedule.partials;
    schedule.partials += rows;
  }
}

void sort_longest_first(const Problem& problem, std::vector<Task>& tasks) {
  std::vector<std::pair<double, Task>> costed;
  costed.reserve(tasks.size());
  for (const Task& task : tasks) costed.emplace_back(cost(problem, task), task);
  std::stable_sort(costed.begin(), costed.end(),
                   [](const auto& a, const auto& b) { return a.first > b.first; });
  std::transform(costed.begin(), costed.end(), tasks.begin(),
                 [](const auto& entry) { return entry.second; });
}

}  // namespace

Schedule make_schedule(const Problem& problem, const Tiling& tiling) {
  const std::vector<Task> wholes =
      is_listed(problem) ? listed_tasks(problem, tiling) : whole_tasks(problem, tiling);
  const Budget budget(problem, wholes);

  Schedule schedule;
  for (const Task& whole : wholes) {
    if (is_listed(problem)) schedule.max_listed = std::max(schedule.max_listed, whole.keys.size());
    const int64_t parts = part_count(problem, whole, budget, tiling);
    const int64_t pieces = budget.tasks_for(cost(problem, whole) / static_cast<double>(parts));
    for (const Task& piece : pieces_of(whole, pieces, tiling)) {
      schedule.max_rows = std::max(schedule.max_rows, piece.row_count());
      if (piece.code_path == CodePath::decode)
        schedule.max_decode_rows = std::max(schedule.max_decode_rows, piece.row_count());
      add_parts(piece, reach(problem, whole, Segment::recent), parts, schedule);
    }
  }
  sort_longest_first(problem, schedule.tasks);
  return schedule;
}

void list_rows(const Problem& problem, const Task& task, RowId* ids) {
  const Sequence& sequence = problem.sequences[task.sequence];
  const int64_t group = problem.layer.group();
  for (int64_t head = task.heads.begin; head < task.heads.end; ++head) {
    int64_t query = task.rows.begin / group;
    int64_t member = task.rows.begin % group;
    for (int64_t row = 0; row < task.rows.size(); ++row) {
      const int64_t token = sequence.q_begin + query;
      const int64_t q_head = head * group + member;
      *ids++ = {sequence.q_offset + query, token, q_head, token * problem.layer.q_heads + q_head};
      if (++member == group) {
        member = 0;
        ++query;
      }
    }
  }
}

}  // namespace attnlab::cpu

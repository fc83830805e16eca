#include "kernels/cuda/tiled/planner.h"

#include <set>

#include "core/attention/visible_keys.h"
#include "core/run/plugin_spec.h"

namespace attnlab::cuda {
namespace {

constexpr std::array by_rising_height = {decode_path, medium_path, prefill_path};

int below_limit(int64_t count) { return static_cast<int>(std::min(count, tiled_length_limit - 1)); }

int list_rows_of(const attnlab_problem& problem) {
  const int64_t lists = std::max(problem.index_heads, problem.extra_heads);
  return lists == 0
             ? 0
             : static_cast<int>(problem.q_heads / std::max<int64_t>(lists, problem.kv_heads));
}

int reach_of(const attnlab_problem& problem) {
  const Spec spec = read_spec(problem);
  const bool looks_back_only = spec.causal && spec.prefix == 0 && problem.span_count == 0;
  const int64_t reach = looks_back_only ? longest_reach(spec).value_or(INT64_MAX) : INT64_MAX;
  return below_limit(int64_t{below_limit(reach)} + below_limit(spec.window ? spec.sink_tokens : 0));
}

class Planner {
 public:
  Planner(const attnlab_problem& problem, const BlockShapes& shapes, const Tuning& tuning,
          const DeviceFacts& device)
      : problem_(problem),
        shapes_(shapes),
        tuning_(tuning),
        device_(device),
        capacity_(problem),
        tokens_(std::max(1, below_limit(capacity_.tokens))),
        group_(problem.q_heads / problem.kv_heads),
        list_rows_(list_rows_of(problem)),
        is_invariant_((problem.features & ATTNLAB_BATCH_INVARIANT) != 0) {}

  std::vector<PlannedLaunch> plan() const {
    const std::vector<CodePath> paths = paths_in_use();
    std::vector<PlannedLaunch> launches;
    Span<int> bundle_rows = {0, 1};
    for (const CodePath path : paths) {
      bundle_rows = {bundle_rows.end, path == paths.back() ? INT32_MAX : tallest_bundle(path) + 1};
      launches.push_back({path, schedule_for(path, bundle_rows)});
      find_room(launches.back());
      count_tasks(launches.back());
    }
    std::ranges::reverse(launches);  // the long tasks first
    return launches;
  }

 private:
  int tallest_bundle(CodePath path) const { return shapes_[path].value_or(BlockShape{}).rows; }

  /// Fewer than eight warps cannot hide each other's softmax. So where shared memory holds only one
  /// prefill block, as on sm_86, two medium ones take its place.
  bool is_worth_taking(CodePath path) const {
    const auto warps_of = [&](CodePath each) {
      const BlockShape shape = shapes_[each].value_or(BlockShape{});
      return std::min(shape.resident * shape.warps, 8);
    };
    return warps_of(path) > 0 && (path != prefill_path || warps_of(path) >= warps_of(medium_path));
  }

  /// The lowest shape that holds a bundle, or else the tallest.
  CodePath path_for(int64_t q_len) const {
    if (tuning_.path) return *tuning_.path;
    CodePath chosen = decode_path;
    for (const CodePath path : by_rising_height) {
      if (!is_worth_taking(path)) continue;
      chosen = path;
      if ((list_rows_ > 0 ? list_rows_ : q_len * group_) <= tallest_bundle(path)) break;
    }
    return chosen;
  }

  std::vector<CodePath> paths_in_use() const {
    std::set<CodePath> used;
    for (const attnlab_sequence& sequence : sequences_of(problem_)) {
      if (sequence.q_len > 0) used.insert(path_for(sequence.q_len));
    }
    if (used.empty()) used.insert(path_for(1));  // a later step may have queries
    if (is_invariant_) {
      // A request's bits depend on its shape, which must be there whatever the lengths become.
      for (const CodePath path : by_rising_height) {
        const int64_t most_tokens = tallest_bundle(path) / group_;
        for (const int64_t q_len : {most_tokens, most_tokens + 1})
          used.insert(path_for(std::clamp<int64_t>(q_len, 1, tokens_)));
      }
    }
    std::vector<CodePath> paths;
    std::ranges::copy_if(by_rising_height, std::back_inserter(paths),
                         [&](CodePath path) { return used.contains(path); });
    return paths;
  }

  Schedule schedule_for(CodePath path, Span<int> bundle_rows) const {
    const BlockShape shape = shapes_[path].value_or(BlockShape{});
    const int resident_blocks = shape.resident * device_.processors;
    // A part reads Q again, and sends its result through the workspace: about 6 bytes for each row
    // and channel. With this many keys, that is under 2.5% of what it reads from the cache.
    const int fewest_rows = list_rows_ > 0 ? list_rows_ : std::max(group_, bundle_rows.begin);
    const int rows = path == decode_path ? std::min(fewest_rows, shape.rows) : shape.rows;
    const int cheap_part = 256 * std::max(rows, 4) * problem_.v_dim / device_.key_bytes;
    // Without this limit, each request of an invariant batch would need a whole card's workspace.
    const int invariant_parts = path == decode_path ? 17 : 8;
    return {
        .batch = static_cast<int>(problem_.batch),
        .group = Divisor(group_),
        .kv_heads = Divisor(problem_.kv_heads),
        .list_rows = list_rows_,
        .bundle_rows = bundle_rows,
        .list_width = problem_.index_heads > 0 ? below_limit(problem_.index_width) : -1,
        .index_block = below_limit(problem_.index_block),
        .extra_keys = below_limit(problem_.extra_width),
        .reach = reach_of(problem_),
        .tile_rows = Divisor(shape.rows),
        .tile_keys = Divisor(shape.keys),
        .grain = Divisor(shape.warp_keys),
        .aligns_tiles = shape.loads_boxes && problem_.page_size % shape.keys == 0,
        .processors = device_.processors,
        .resident_blocks = resident_blocks,
        .least_part = Divisor(path == prefill_path ? 512 : shape.rows),
        .cheap_part = Divisor(cheap_part),
        .waves_per_key = 1.0F / static_cast<float>(resident_blocks * std::max(cheap_part, 1024)),
        .most_parts = is_invariant_ ? invariant_parts : INT32_MAX,
        .forced_parts = tuning_.splits.value_or(0),
        .batch_invariant = is_invariant_};
  }

  /// From the most that any step can have: all the tokens, each with all the keys.
  void find_room(PlannedLaunch& launch) const {
    Schedule any = launch.schedule;
    any.bundle_rows = {0, INT32_MAX};
    SequenceSize most = any.size_of(tokens_, below_limit(capacity_.keys));
    const int64_t sequences = std::clamp<int64_t>(problem_.batch, 1, tokens_);
    if (list_rows_ == 0) most.row_tiles += static_cast<int>(sequences) - 1;

    const int tasks = any.tasks_wanted(static_cast<float>(any.work_of(most)));
    const int64_t parts =
        any.parts_of(most.keys, 1.0F / static_cast<float>(problem_.kv_heads), tasks);
    launch.blocks = static_cast<int>(
        std::min<int64_t>(any.resident_blocks, parts * most.row_tiles * problem_.kv_heads));
    launch.part_rows = parts == 1 ? 0 : parts * most.rows * problem_.kv_heads;
    if (tuning_.splits) return;
    const int64_t split_tasks = tasks * (is_invariant_ ? sequences : 1);
    const int rows = std::min(any.tile_rows.value(), list_rows_ > 0 ? list_rows_ : most.rows);
    launch.part_rows = std::min(launch.part_rows, split_tasks * rows);
  }

  void count_tasks(PlannedLaunch& launch) const {
    const Schedule& schedule = launch.schedule;
    const auto size_of = [&](const attnlab_sequence& sequence) {
      return schedule.size_of(static_cast<int>(sequence.q_len), static_cast<int>(sequence.kv_len));
    };
    int64_t work = 0;
    for (const attnlab_sequence& sequence : sequences_of(problem_))
      work += schedule.work_of(size_of(sequence));
    for (const attnlab_sequence& sequence : sequences_of(problem_)) {
      const int64_t parts = schedule.parts_of(size_of(sequence), static_cast<float>(work));
      launch.tasks += parts * size_of(sequence).row_tiles * problem_.kv_heads;
      launch.splits |= parts > 1;
    }
  }

  const attnlab_problem& problem_;
  const BlockShapes& shapes_;
  const Tuning& tuning_;
  const DeviceFacts& device_;
  Capacity capacity_;
  int tokens_, group_, list_rows_;
  bool is_invariant_;
};

}  // namespace

std::vector<PlannedLaunch> plan_launches(const attnlab_problem& problem, const BlockShapes& shapes,
                                         const Tuning& tuning, const DeviceFacts& device) {
  return Planner(problem, shapes, tuning, device).plan();
}

}  // namespace attnlab::cuda

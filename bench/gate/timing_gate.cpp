#include "bench/gate/timing_gate.h"

#include <algorithm>
#include <set>

#include "bench/sweep/progress.h"
#include "bench/sweep/sweep.h"

namespace attnlab {
namespace {

/// One side of a pair is the fastest of these runs, since noise only ever adds time. Those of a
/// short prefill cost next to nothing, while each of a decode step empties the processor's caches
/// first.
int runs_per_side(const Point& point) {
  return point.decode == 0 && rough_effort(point, Phase::prefill).flops < 5e9 ? 9 : 3;
}

using PhaseTimes = std::map<std::string, std::vector<double>>;

/// The same work, on each side's kernel.
struct PointPair {
  Point baseline, candidate;
  int round = -1;  ///< of the times below. A run yields all the phases, which share it.
  PhaseTimes baseline_times, candidate_times;
};

class TimingGate {
 public:
  explicit TimingGate(const TimingGateOptions& options)
      : options_(options), baseline_(options.baseline), candidate_(options.candidate) {}

  TimingGateResult run(const std::vector<Point>& points) {
    result_ = {baseline_.name(), candidate_.name()};
    prepare_points(points, candidate_, options_.paired.seed);
    Progress progress(points.size(), static_cast<double>(points.size()));
    std::set<std::string> seen;
    for (const Point& point : points) {
      progress.begin("verifying both sides");
      if (seen.insert(row_key(to_settings(point))).second) verify(point);
      progress.finish(1);
    }
    if (!timed_.empty()) time_rows();
    return std::move(result_);
  }

 private:
  struct TimedRow {
    size_t point, row;  ///< in points_ and result_.rows
  };

  void verify(const Point& point) {
    const MeasureOptions untimed{.seed = options_.paired.seed, .repeats = 0};
    PointPair& pair = points_.emplace_back(PointPair{point, point});
    pair.candidate.kernel = candidate_.complete(point.kernel);
    std::vector<Row> before;
    Row refused;
    refused.set(column::status, Status::skipped);
    try {
      pair.baseline.kernel = baseline_.complete(point.kernel);
      before = baseline_.run(pair.baseline, untimed);
    } catch (const BadInput& error) {  // a kernel or an option that is newer than the baseline
      refused.set(column::reason, error.what());
    }
    for (const Row& row : candidate_.run(pair.candidate, untimed)) {
      const auto partner = std::ranges::find(before, row[column::phase],
                                             [](const Row& each) { return each[column::phase]; });
      add_row(partner != before.end() ? *partner : refused, row);
    }
  }

  void add_row(const Row& before, const Row& after) {
    GatedRow gated{after, before[column::kernel], {}, "skipped", after[column::reason]};
    const bool same_kernel = gated.baseline_kernel == after[column::kernel];
    if (after[column::status] == Status::wrong) {
      gated.verdict = "wrong";
    } else if (after[column::status] == Status::skipped) {
      if (before[column::status] == Status::ok && same_kernel) gated.verdict = "newly skipped";
    } else if (before[column::status] != Status::ok) {
      gated.reason = fmt::format("the baseline is {}: {}", before.text(column::status),
                                 before[column::reason]);
    } else if (before[column::device] == "emulator" || after[column::device] == "emulator") {
      gated.reason = "the emulator has no times; 'compare' gates its counts";
    } else {
      timed_.push_back({points_.size() - 1, result_.rows.size()});
    }
    result_.rows.push_back(std::move(gated));
  }

  void time_rows() {
    std::map<std::string, std::vector<size_t>> by_kernel;
    for (size_t index = 0; index < timed_.size(); ++index) {
      const Row& row = result_.rows[timed_[index].row].row;
      if (row[column::phase] != Phase::append) {
        by_kernel[row[column::kernel]].push_back(index);
      }
    }
    std::vector<std::vector<size_t>> groups;
    for (const auto& [kernel, rows] : by_kernel) {
      if (rows.size() < 2) continue;
      groups.push_back(rows);
      result_.kernels.emplace_back(kernel, PairedResult{});
    }

    const PairedOutcome outcome = judge_pairs(
        timed_.size(), groups, [&](const PairRequest& request) { return time_pair(request); },
        options_.paired);
    for (size_t index = 0; index < timed_.size(); ++index) {
      GatedRow& gated = result_.rows[timed_[index].row];
      gated.timing = outcome.rows[index];
      gated.verdict = name_of(outcome.rows[index].verdict);
    }
    for (size_t index = 0; index < groups.size(); ++index) {
      result_.kernels[index].second = outcome.groups[index];
    }
  }

  PairTimes time_pair(const PairRequest& request) {
    if (std::exchange(round_, request.round) != request.round) begin_round();
    PointPair& pair = points_[timed_[request.row].point];
    if (std::exchange(pair.round, round_) != round_) {
      if (request.baseline_first) pair.baseline_times = time_baseline(pair.baseline);
      pair.candidate_times = candidate_.time(pair.candidate, timed_options(pair.candidate));
      if (!request.baseline_first) pair.baseline_times = time_baseline(pair.baseline);
    }
    const std::string& phase = result_.rows[timed_[request.row].row].row.text(column::phase);
    const auto fastest = [&](PhaseTimes& times) {
      if (times[phase].empty()) {
        throw Unsupported("a {} phase that ran before was skipped while being timed", phase);
      }
      return std::max(std::ranges::min(times[phase]), 1e-9);
    };
    return {fastest(pair.baseline_times), fastest(pair.candidate_times)};
  }

  /// A process can be lucky in its addresses for all its life. New ones keep the pairs independent.
  void begin_round() {
    baseline_.restart();
    candidate_.restart();
    const PairedOptions& paired = options_.paired;
    if (round_ == 0) fmt::print(stderr, "screening on {} pairs\n", paired.screen_pairs);
    if (round_ == paired.screen_pairs) {
      fmt::print(stderr, "deciding what the screen did not clear on {} fresh pairs\n",
                 paired.confirm_pairs);
    }
  }

  PhaseTimes time_baseline(const Point& point) try {
    return baseline_.time(point, timed_options(point));
  } catch (const KernelFailure& error) {  // no fault of the candidate's
    throw Unsupported("the baseline failed while being timed: {}", error.what());
  }

  MeasureOptions timed_options(const Point& point) const {
    return {.seed = options_.paired.seed, .repeats = runs_per_side(point)};
  }

  const TimingGateOptions& options_;
  Worker baseline_, candidate_;
  std::vector<PointPair> points_;
  std::vector<TimedRow> timed_;
  int round_ = -1;
  TimingGateResult result_;
};

}  // namespace

WorkerOptions worker_for(const Path& other, WorkerOptions like) {
  like.plugin.reset();
  const std::string name = other.filename();
  if (name.ends_with(".csv")) {
    throw BadInput("--baseline is a build or a plugin; 'compare' takes results");
  }
  if (std::filesystem::is_directory(other)) {
    like.program = other / "bin/attnlab";
  } else if (name.ends_with(".so") || name.ends_with(".dylib") ||
             name.find(".so.") != std::string::npos) {
    like.plugin = other;
  } else {
    like.program = other;
  }
  return like;
}

TimingGateResult run_timing_gate(const std::vector<Point>& points,
                                 const TimingGateOptions& options) {
  return TimingGate(options).run(points);
}

}  // namespace attnlab

#include "bench/sweep/rival_points.h"

#include <algorithm>
#include <random>

#include "bench/contest/estimate.h"
#include "bench/contest/rounds.h"
#include "bench/results/standing.h"
#include "bench/sweep/shard.h"
#include "bench/sweep/yardstick.h"

namespace attnlab {
namespace {

constexpr double share_of_verifying = 0.2;  ///< in a point's time, roughly

struct Contender {
  const Point& point;
  std::string label;
  std::vector<Row> rows;                          ///< one for each phase
  std::map<size_t, std::vector<double>> plan_us;  ///< by phase, one for each round

  bool has_times() const { return std::ranges::any_of(rows, is_timed); }
  double tokens(size_t phase) const { return tokens_in(point, rows[phase][column::phase].value()); }
};

class WorkloadRun {
 public:
  WorkloadRun(const RivalGroup& workload, PointRunner& runner, const MeasureOptions& options,
              const FinishedRows& finished, Progress& progress)
      : workload_(workload),
        runner_(runner),
        options_(options),
        finished_(finished),
        progress_(progress) {
    plan_.rounds = options.repeats;
    plan_.is_out_of_time = deadline_in(workload.seconds);
    // Not the sweep's seed: an order that happens to favour one rival should not do so every time.
    plan_.seed = std::random_device()();
    if (workload.points.size() > 1) options_.repeats = 1;
  }

  std::vector<std::vector<Row>> run() {
    for (size_t i = 0; i < workload_.own.size(); ++i) {
      const Point& point = workload_.points[workload_.own[i]];
      progress_.begin(workload_.labels[i]);
      contenders_.push_back({point, workload_.labels[i], runner_.run(point, options_)});
      for (const Row& row : contenders_.back().rows) note_if_wrong(contenders_.back(), row);
      progress_.finish(share_of_verifying * rough_cost(point));
    }
    if (workload_.points.size() > 1) {
      compete();
    } else {
      for (Row& row : contenders_[0].rows) place(row, {}, true);
    }
    progress_.add_done((1 - share_of_verifying) * cost_of(workload_));
    std::vector<std::vector<Row>> rows;
    for (size_t i = 0; i < workload_.own.size(); ++i)
      rows.push_back(std::move(contenders_[i].rows));
    return rows;
  }

 private:
  void compete() {
    if (std::ranges::none_of(contenders_, &Contender::has_times)) return;
    if (workload_.own.size() < workload_.points.size()) choose_yardstick();
    plan_.rivals = contenders_.size();
    plan_.rivals_elsewhere = workload_.points.size() - contenders_.size();
    plan_.contests.clear();
    const std::vector<Phase> phases = phases_of(workload_.points[0]);
    for (const Phase phase : phases)
      plan_.contests.push_back(phase != Phase::append || phases.size() == 1);

    progress_.begin_rounds(workload_.own.size());
    const std::vector<Contest> contests =
        run_rounds(plan_, [&](size_t rival) { return time_once(contenders_[rival]); });
    for (size_t phase = 0; phase < contests.size(); ++phase) record(contests[phase], phase);
  }

  /// The workload's first point that can be timed, which every shard therefore agrees on.
  void choose_yardstick() {
    for (const Point& point : workload_.points) {
      const auto own = std::ranges::find(workload_.own, yardstick_place_++);
      plan_.yardstick = own - workload_.own.begin();
      plan_.yardstick_is_guest = own == workload_.own.end();
      if (plan_.yardstick_is_guest)
        contenders_.push_back({point, "", runner_.run(point, options_)});
      if (contenders_[*plan_.yardstick].has_times()) return;
      if (plan_.yardstick_is_guest) contenders_.pop_back();
    }
  }

  /// The seconds for a token in each phase. A row that fails now has failed for good.
  std::vector<std::optional<double>> time_once(Contender& contender) {
    std::vector<std::optional<double>> costs(contender.rows.size());
    if (!contender.has_times()) return costs;
    const std::vector<Row> rows = runner_.run(contender.point, options_);
    for (size_t phase = 0; phase < rows.size(); ++phase) {
      if (!is_timed(contender.rows[phase])) continue;
      if (is_timed(rows[phase])) {
        costs[phase] = rows[phase][column::time_us] / 1e6 / contender.tokens(phase);
        if (rows[phase].has(column::plan_us))
          contender.plan_us[phase].push_back(rows[phase][column::plan_us]);
      } else {
        contender.rows[phase] = rows[phase];
        note_if_wrong(contender, rows[phase]);
      }
    }
    return costs;
  }

  /// A row's time is the best row's times its slowdown, since they did not all run in all rounds.
  void record(const Contest& contest, size_t phase) {
    if (!contest.best()) return;
    const EarlierRows earlier = earlier_rows(contest, phase);
    const std::optional<size_t> incumbent = unbeaten_best(contest, earlier, finished_);
    const size_t best = incumbent.value_or(contest.best().value());
    const double best_cost = median(contest.costs_of(best));
    for (const auto& [rival, slowdown] : incumbent ? contest.against(best) : contest.ranking()) {
      Contender& contender = contenders_[rival];
      Row& row = contender.rows[phase];
      set_speed(row, contender.point, best_cost * slowdown.estimate * contender.tokens(phase),
                contest.costs_of(rival));
      if (contender.plan_us.contains(phase))
        row.set(column::plan_us, median(contender.plan_us.at(phase)));
      place(row, slowdown, rival == best);
      if (incumbent) row.set(column::contest, earlier.begin()->second->text(column::contest));
    }
    if (plan_.yardstick && contest.has(*plan_.yardstick)) {
      for (const auto& [rival, slowdown] : contest.against(*plan_.yardstick))
        set_yardstick(contenders_[rival].rows[phase], yardstick_place_, slowdown);
    }
    for (const auto& [rival, row] : earlier) {
      Contender& contender = contenders_[rival];
      if (incumbent) copy_standing(*row, contender.rows[phase]);
      if (const auto warning = stale_time(*row, contender.rows[phase]))
        progress_.note(
            fmt::format("warning: {} {}: {}", row->text(column::phase), contender.label, *warning));
    }
  }

  EarlierRows earlier_rows(const Contest& contest, size_t phase) const {
    EarlierRows earlier;
    for (size_t rival = 0; rival < workload_.own.size(); ++rival) {
      const auto found = finished_.find(row_key(contenders_[rival].rows[phase]));
      if (found != finished_.end() && contest.has(rival)) earlier[rival] = &found->second;
    }
    return earlier;
  }

  void place(Row& row, const Slowdown& slowdown, bool has_won) const {
    if (!is_timed(row)) return;
    set_standing(row, slowdown, has_won);
    row.set(column::contest, make_id('c', plan_.seed));
  }

  void note_if_wrong(const Contender& contender, const Row& row) const {
    if (row[column::status] != Status::wrong ||
        &contender - contenders_.data() >= std::ssize(workload_.own))
      return;
    progress_.note(fmt::format("wrong {} {}: {}", row.text(column::phase), contender.label,
                               row[column::reason]));
  }

  const RivalGroup& workload_;
  PointRunner& runner_;
  MeasureOptions options_;
  const FinishedRows& finished_;
  Progress& progress_;
  RoundsPlan plan_;
  std::vector<Contender> contenders_;  ///< the own points, and then perhaps a guest
  size_t yardstick_place_ = 0;         ///< among the workload's points, from 1
};

}  // namespace

std::vector<std::vector<Row>> run_workload(const RivalGroup& workload, PointRunner& runner,
                                           const MeasureOptions& options,
                                           const FinishedRows& finished, Progress& progress) {
  return WorkloadRun(workload, runner, options, finished, progress).run();
}

}  // namespace attnlab

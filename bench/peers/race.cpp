#include "bench/peers/race.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <list>

#include "bench/contest/estimate.h"
#include "bench/peers/tunings.h"
#include "bench/sweep/progress.h"
#include "bench/sweep/sweep.h"
#include "core/support/integer.h"

namespace attnlab {
namespace {

/// One side of the race on one point.
struct Entrant {
  Worker* worker;
  Point point;
  std::vector<Row> rows;                               ///< verified; one for each phase
  std::map<std::string, std::vector<double>> seconds;  ///< by phase; one for each round
  std::string remark;

  std::string fault() const {
    const auto wrong = std::ranges::find_if(
        rows, [](const Row& row) { return row[column::status] == Status::wrong; });
    return (wrong == rows.end() ? rows.front() : *wrong)[column::reason];
  }

  bool is_right() const {
    return rows.front()[column::status] == Status::ok && tally(rows).wrong == 0;
  }

  /// Takes the fastest of some runs, since noise only ever adds time.
  void run_round() {
    const int repeats = rough_effort(point, Phase::prefill).flops < 2e10 ? 5 : 2;
    for (const auto& [phase, times] : worker->time(point, {.repeats = repeats})) {
      seconds[phase].push_back(std::ranges::min(times));
    }
  }
};

Entrant enter(Worker& worker, const Point& point) {
  return {&worker, point, worker.run(point, {.repeats = 0})};
}

/// With its fastest tuning that is right. If there is none, its rows say why.
Entrant enter_peer(Worker& peer, Point point) {
  point.kernel = peer.complete({});
  std::optional<Entrant> rejected;
  for (const auto& [seconds, tuning] : rank_tunings(peer, point)) {
    point.run.kernel.tuning = tuning;
    Entrant entrant = enter(peer, point);
    if (entrant.is_right()) {
      if (rejected)
        entrant.remark = fmt::format("passed over {}: {}",
                                     to_text(rejected->point.run.kernel.tuning), rejected->fault());
      return entrant;
    }
    if (!rejected) rejected = std::move(entrant);
  }
  point.run.kernel.tuning.clear();
  return rejected ? *rejected : enter(peer, point);
}

void add_race_figures(Row& row, const std::vector<double>& ours, const std::vector<double>& peers) {
  std::vector<double> ratios(ours.size());
  std::ranges::transform(peers, ours, ratios.begin(), std::divides{});
  row.set(column::speedup, median(ratios));
  row.set(column::speedup_low, std::ranges::min(ratios));
  row.set(column::speedup_high, std::ranges::max(ratios));
  row.set(column::rounds, std::ssize(ratios));
  const double own_seconds = median(ours), peer_seconds = median(peers);
  const double flops = row.number(column::flops), bytes = row.number(column::kv_bytes);
  row.set(column::time_us, own_seconds * 1e6);
  row.set(column::own_gflops, flops / own_seconds / 1e9);
  row.set(column::own_gb_per_s, bytes / own_seconds / 1e9);
  row.set(column::peer_time_us, peer_seconds * 1e6);
  row.set(column::peer_gflops, flops / peer_seconds / 1e9);
  row.set(column::peer_gb_per_s, bytes / peer_seconds / 1e9);
}

Row race_row(const Entrant& ours, const Entrant& peer, size_t phase_index) {
  Row row = ours.rows[phase_index];
  const Row& theirs = peer.rows[phase_index];
  row.set(column::peer, theirs[column::kernel]);
  row.set(column::peer_tuning, theirs[column::tuning]);
  row.set(column::peer_variant, theirs[column::variant]);
  if (theirs.has(column::error_ratio))
    row.set(column::peer_error_ratio, theirs[column::error_ratio]);
  if (row[column::status] == Status::ok && theirs[column::status] != Status::ok) {
    row.set(column::status, theirs[column::status].value_or(Status::skipped));
    row.set(column::reason, fmt::format("{}: {}", row[column::peer], theirs[column::reason]));
  }
  if (row[column::status] == Status::ok) row.set(column::reason, peer.remark);
  const std::string phase = row.text(column::phase);
  if (peer.seconds.contains(phase)) {
    add_race_figures(row, ours.seconds.at(phase), peer.seconds.at(phase));
  }
  return row;
}

/// `entrants` starts with attnlab's own. Each round starts with a different side.
void run_rounds(std::vector<Entrant>& entrants, int rounds) {
  if (!entrants.front().is_right()) return;
  for (int round = 0; round < rounds; ++round) {
    for (size_t turn = 0; turn < entrants.size(); ++turn) {
      Entrant& entrant = entrants[(turn + round) % entrants.size()];
      if (entrant.is_right()) entrant.run_round();
    }
  }
}

std::string describe_work(const Row& row) {
  std::vector<std::string> words;
  for (const char* name : {"model", "batch", "context", "prompt", "decode", "mixed", "window",
                           "latent", "top_k", "tree"}) {
    const std::string value = row.cell(name);
    if (value != find_axis(name).get({.batch = 0}))
      words.push_back(fmt::format("{}={}", name, value));
  }
  return join(words, " ");
}

}  // namespace

std::vector<Row> race_peers(const std::vector<Point>& points, const RaceOptions& options) {
  require_range("rounds", options.rounds, 1, 1000);
  Worker own({});
  std::list<Worker> peers(options.peers.begin(), options.peers.end());
  const std::vector<Point> prepared = prepare_points(points, own, 0);
  Progress progress(prepared.size(), static_cast<double>(prepared.size()));
  std::vector<Row> rows;
  for (const Point& point : prepared) {
    progress.begin(describe_work(to_settings(point)));
    std::vector<Entrant> entrants{enter(own, point)};
    for (Worker& peer : peers) entrants.push_back(enter_peer(peer, point));
    run_rounds(entrants, options.rounds);
    const std::vector<Phase> phases = phases_of(point);
    for (size_t index = 0; index < phases.size(); ++index) {
      if (phases[index] == Phase::append) continue;
      for (const Entrant& peer : std::span(entrants).subspan(1)) {
        rows.push_back(race_row(entrants.front(), peer, index));
      }
    }
    options.save(rows);
    progress.finish(1);
  }
  return rows;
}

std::string format_race_table(std::span<const Row> rows) {
  Table table{{"work", "dtype", "threads", "peer", "ours", "theirs", "unit", "speedup"}};
  for (const Row& row : rows) {
    const bool is_prefill = row[column::phase] == Phase::prefill;
    const std::string outcome =
        row.has(column::speedup)
            ? fmt::format("{} ({} to {}){}{}", row.text(column::speedup),
                          row.text(column::speedup_low), row.text(column::speedup_high),
                          row[column::reason].empty() ? "" : " ", row[column::reason])
            : fmt::format("{} {}", row.text(column::status), row[column::reason]);
    const std::string& dtype = row[column::dtype];
    const std::string& stored = row[column::kv_dtype];
    table.push_back({describe_work(row),
                     stored == dtype ? dtype : fmt::format("{} on {}", dtype, stored),
                     row.text(column::threads), row[column::peer],
                     row.text(is_prefill ? column::own_gflops : column::own_gb_per_s),
                     row.text(is_prefill ? column::peer_gflops : column::peer_gb_per_s),
                     is_prefill ? "GFLOP/s" : "GB/s", outcome});
  }
  return format_table(table);
}

}  // namespace attnlab

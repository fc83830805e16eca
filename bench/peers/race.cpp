#include "bench/peers/race.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <list>

#include "bench/sweep/progress.h"
#include "bench/sweep/sweep.h"
#include "bench/sweep/timer.h"
#include "core/formats/csv.h"
#include "core/support/integer.h"

namespace attnlab {
namespace {

/// Queries in one call of a peer. Small blocks waste less on the mask, and large ones on packing.
constexpr std::array query_blocks{32, 64, 128, 256};

/// One side of the race on one point.
struct Entrant {
  Worker* worker;
  Point point;
  std::vector<Row> rows;                               ///< verified; one for each phase
  std::map<std::string, std::vector<double>> seconds;  ///< by phase; one for each round

  bool is_right() const { return cell(rows.front(), "status") == "ok" && !has_wrong_row(); }

  bool has_wrong_row() const {
    return std::ranges::any_of(rows, [](const Row& row) { return cell(row, "status") == "wrong"; });
  }

  /// Takes the fastest of some runs, since noise only ever adds time.
  void run_round() {
    const int repeats = rough_effort(point, Phase::prefill).flops < 2e10 ? 5 : 2;
    for (const auto& [phase, times] : worker->time(point, {.repeats = repeats})) {
      seconds[phase].push_back(std::ranges::min(times));
    }
  }
};

Tuning fastest_block(Worker& peer, Point point) try {
  std::pair<double, Tuning> best{INFINITY, {}};
  for (const int block : query_blocks) {
    point.run.kernel.tuning = {{"block", to_text(block)}};
    auto times = peer.time(point, {.repeats = 2});
    for (const double seconds : times["prefill"]) {
      best = std::min(best, {seconds, point.run.kernel.tuning});
    }
  }
  return best.second;
} catch (const Error&) {  // its rows will say what is wrong
  return {};
}

Entrant enter(Worker& worker, const Point& point) {
  return {&worker, point, worker.run(point, {.repeats = 0})};
}

Entrant enter_peer(Worker& peer, Point point) {
  point.kernel = peer.complete({});
  point.run.kernel.tuning.clear();
  if (point.prompt > 0) point.run.kernel.tuning = fastest_block(peer, point);
  return enter(peer, point);
}

void add_race_figures(Row& row, const std::vector<double>& ours, const std::vector<double>& peers) {
  std::vector<double> ratios(ours.size());
  std::ranges::transform(peers, ours, ratios.begin(), std::divides{});
  row["speedup"] = fmt::format("{:.3f}", median(ratios));
  row["speedup_low"] = fmt::format("{:.3f}", std::ranges::min(ratios));
  row["speedup_high"] = fmt::format("{:.3f}", std::ranges::max(ratios));
  row["rounds"] = to_text(std::ssize(ratios));
  for (const auto& [side, seconds] : {std::pair{"", median(ours)}, {"peer_", median(peers)}}) {
    const std::string prefix = side;
    row[prefix + "time_us"] = fmt::format("{:.3f}", seconds * 1e6);
    row[prefix + "gflops"] = fmt::format("{:.4g}", number(row, "flops") / seconds / 1e9);
    row[prefix + "gb_per_s"] = fmt::format("{:.4g}", number(row, "kv_bytes") / seconds / 1e9);
  }
}

Row race_row(const Entrant& ours, const Entrant& peer, size_t phase_index) {
  Row row = ours.rows[phase_index];
  const Row& theirs = peer.rows[phase_index];
  row["peer"] = cell(theirs, "kernel");
  for (const std::string column : {"tuning", "variant", "error_ratio"}) {
    row["peer_" + column] = cell(theirs, column);
  }
  if (cell(row, "status") == "ok" && cell(theirs, "status") != "ok") {
    row["status"] = cell(theirs, "status");
    row["reason"] = fmt::format("{}: {}", row["peer"], cell(theirs, "reason"));
  }
  const std::string phase = cell(row, "phase");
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
  for (const char* axis : {"batch", "context", "prompt", "decode", "window"}) {
    const std::string& value = cell(row, axis);
    if (value != "0" && value != "none") words.push_back(fmt::format("{}={}", axis, value));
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
    progress.finish(1);
  }
  return rows;
}

std::string format_race_csv(std::span<const Row> rows) {
  CsvRecord columns = names_of(axes());
  columns.insert(columns.begin(), "phase");
  columns.insert(columns.end(), {"peer",         "status",           "speedup",   "speedup_low",
                                 "speedup_high", "rounds",           "time_us",   "peer_time_us",
                                 "gflops",       "peer_gflops",      "gb_per_s",  "peer_gb_per_s",
                                 "error_ratio",  "peer_error_ratio", "variant",   "peer_variant",
                                 "peer_tuning",  "hardware",         "toolchain", "commit",
                                 "reason"});
  std::string text = format_csv(columns);
  for (const Row& row : rows) text += format_row(row, columns);
  return text;
}

std::string format_race_table(std::span<const Row> rows) {
  Table table{{"work", "dtype", "threads", "peer", "ours", "theirs", "unit", "speedup"}};
  for (const Row& row : rows) {
    const bool is_prefill = cell(row, "phase") == "prefill";
    const std::string rate = is_prefill ? "gflops" : "gb_per_s";
    const std::string outcome =
        row.contains("speedup") ? fmt::format("{} ({} to {})", cell(row, "speedup"),
                                              cell(row, "speedup_low"), cell(row, "speedup_high"))
                                : fmt::format("{} {}", cell(row, "status"), cell(row, "reason"));
    table.push_back({describe_work(row), cell(row, "dtype"), cell(row, "threads"),
                     cell(row, "peer"), cell(row, rate), cell(row, "peer_" + rate),
                     is_prefill ? "GFLOP/s" : "GB/s", outcome});
  }
  return format_table(table);
}

}  // namespace attnlab

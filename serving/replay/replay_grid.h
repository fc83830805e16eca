// Replays a trace under each of a grid's settings, and makes a row for each.
#pragma once

#include "bench/sweep/point_runner.h"
#include "serving/replay/replay.h"

namespace attnlab {

/// The name that stands for the generator in place of a file.
inline constexpr std::string_view generated_trace = "generated";

struct ReplayOptions {
  std::string trace;
  std::optional<TimeFormat> time_format;
  GeneratorOptions generator;
  /// The first requests. If absent, all in a dry run and otherwise affordable_requests.
  std::optional<int64_t> limit;
  bool dry_run = false;
  std::optional<Path> output;  ///< standard output if absent
  std::optional<Path> plugin;
  std::optional<double> timeout;  ///< of a step. With this or a plugin, kernels run in a worker.
  MeasureOptions measure;
};

/// A limit that takes a whole trace.
inline constexpr int64_t no_limit = INT64_MAX;

/// Replays the trace under each setting, writes the rows as they finish, and reports on standard
/// error. It throws BadInput before it touches the output.
Tally run_replay(std::vector<ReplaySetting> settings, const ReplayOptions& options);

struct ReplayJob {
  const ReplaySetting& setting;
  const Trace& trace;
  const MeasureOptions& options;
};

/// Is told how many steps have run, and how many requests have ended.
using ReplayProgress = std::function<void(int64_t steps, int64_t ended)>;

/// In this process. A dry run if there are no kernels.
Row replay_here(CatalogRunner* kernels, const ReplayJob& job, const ReplayProgress& report);

/// All but the cell that names the trace.
Row make_replay_row(const ReplaySetting& setting, const Trace& trace, const ReplayResult& result,
                    const Provenance& provenance);

/// A table of the main figures, what its times cover, and the reasons of the rows.
std::string summarise_replay(std::span<const Row> rows);

}  // namespace attnlab

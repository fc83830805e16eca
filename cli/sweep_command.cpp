#include "bench/sweep/host_only.h"
#include "bench/sweep/summary.h"
#include "bench/sweep/sweep.h"
#include "bench/worker/worker.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "core/support/integer.h"

namespace attnlab {
namespace {

struct SweepArguments {
  GridArguments grid;
  SweepOptions options;
  FailOn fail_on;
  std::optional<Path> plugin;
  bool strict = false;
  std::optional<double> timeout;
  bool host_only = false;
};

std::unique_ptr<PointRunner> runner_for(const SweepArguments& arguments) {
  if (!arguments.plugin && !arguments.timeout) return std::make_unique<CatalogRunner>();
  return std::make_unique<Worker>(
      WorkerOptions{.plugin = arguments.plugin,
                    .strict = arguments.strict,
                    .timeout_seconds = arguments.timeout.value_or(default_timeout_seconds)});
}

ExitStatus sweep_host_only(const SweepArguments& arguments) {
  const SweepOptions& options = arguments.options;
  if (options.output || options.resume || options.shard || arguments.plugin || arguments.timeout) {
    throw BadInput(
        "--host-only makes no rows, and takes no -o, --resume, --shard, --plugin or --timeout");
  }
  const HostOnlyCounts counts = run_host_only(
      arguments.grid.points("default", kernel_features(std::nullopt)), options.measure);
  fmt::print(stderr, "host share: {} waits; {} points, {} refused; nothing was verified or timed\n",
             counts.waits, counts.points, counts.refused);
  return counts.refused < counts.points ? ExitStatus::fine : ExitStatus::cannot_run;
}

ExitStatus sweep(const SweepArguments& arguments) {
  SweepOptions options = arguments.options;
  require_range("--repeats", options.measure.repeats.value_or(1), 1, max_repeats);
  if (arguments.host_only) return sweep_host_only(arguments);
  if (!options.output && !options.resume) options.output = default_output("sweep");
  require_safe_output(options.output, {arguments.grid.scenario, arguments.plugin.value_or("")});

  std::vector<Point> points = arguments.grid.points("default", kernel_features(arguments.plugin));
  const std::vector<Row> rows = run_sweep(std::move(points), *runner_for(arguments), options);
  fmt::print(stderr, "\n{}", summarise(rows));
  if (options.output)
    fmt::print(stderr, "The rows are in {}\n", one_line(options.output->string()));
  const Tally counts = tally(rows);
  if (counts.wrong > 0 || arguments.fail_on.fails(counts.skipped)) return ExitStatus::wrong;
  // One shard may hold nothing, or only skips, of a sweep that is fine.
  return counts.ok > 0 || options.shard ? ExitStatus::fine : ExitStatus::cannot_run;
}

}  // namespace

void add_sweep_command(CLI::App& app, ExitStatus& status) {
  const auto arguments = std::make_shared<SweepArguments>();
  SweepOptions& options = arguments->options;
  CLI::App& command = *app.add_subcommand("sweep", "Verify, then time, every point of a grid");
  add_path(command, "-o,--output", options.output,
           "The CSV; by default standard output, or sweep.csv on a terminal");
  command.add_flag("--resume", options.resume,
                   "Keep the output's rows, and run only the missing points");
  add_value(command, "--shard", options.shard, "Run part I of N, for 'merge' to join")
      ->type_name("I/N");
  add_verify(command, options.measure.verify, "Which rows the oracle checks");
  add_value(command, "--seed", options.measure.seed, "Of the data, the page order and the sample");
  add_value(command, "--repeats", options.measure.repeats,
            "Rounds in which each point is timed; by default until its standing is clear");
  add_fail_on(command, arguments->fail_on);
  add_path(command, "--plugin", arguments->plugin,
           "A shared library with kernels of your own, which run in a worker process");
  command.add_flag("--strict", arguments->strict,
                   "Hold a plugin to the bound of attnlab's own kernels");
  add_timeout(command, arguments->timeout);
  command.add_flag("--host-only", arguments->host_only,
                   "Do only the host's share of a sweep on a GPU, to see how long it takes");
  add_grid_flags(command, arguments->grid, "default");
  command.callback([arguments, &status] { status = sweep(*arguments); });
}

}  // namespace attnlab

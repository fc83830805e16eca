#include <unistd.h>

#include "bench/sweep.h"
#include "cli/axis_flags.h"
#include "cli/commands.h"
#include "core/integer.h"
#include "scenarios/scenario.h"

namespace attnlab {
namespace {

struct SweepArguments {
  std::string scenario;
  Settings axes;
  SweepOptions options;
  std::string verify = "sample";
  std::vector<std::string> fail_on;
};

/// Sixty columns are unreadable on a terminal, so there the rows go to a file that is not in use.
Path unused_results_path() {
  Path path = "sweep.csv";
  for (int number = 2; std::filesystem::exists(path); ++number)
    path = fmt::format("sweep-{}.csv", number);
  return path;
}

std::vector<Point> points_of(const SweepArguments& arguments) {
  Grid flags;
  for (const auto& [name, list] : arguments.axes) set_axis(flags, find_axis(name), list);
  if (arguments.scenario.empty() && !flags.empty()) return expand({Grid{}}, flags);
  return expand(load_scenario(arguments.scenario.empty() ? "default" : arguments.scenario).grids,
                flags);
}

ExitStatus sweep(const SweepArguments& arguments) {
  SweepOptions options = arguments.options;
  options.measure.verify = arguments.verify == "full" ? Verify::full : Verify::sample;
  require_range("--repeats", options.measure.repeats.value_or(1), 1, 10'000);
  if (!options.output && !options.resume && isatty(STDOUT_FILENO) != 0)
    options.output = unused_results_path();
  if (options.output) require_distinct(arguments.scenario, *options.output);

  const Tally rows = run_sweep(points_of(arguments), options);
  if (options.output)
    fmt::print(stderr, "The rows are in {}\n", one_line(options.output->string()));
  const bool skips_fail = std::ranges::count(arguments.fail_on, "skipped") > 0;
  if (rows.wrong > 0 || (rows.skipped > 0 && skips_fail)) return ExitStatus::wrong;
  return rows.ok > 0 ? ExitStatus::fine : ExitStatus::cannot_run;
}

}  // namespace

void add_sweep_command(CLI::App& app, ExitStatus& status) {
  const auto arguments = std::make_shared<SweepArguments>();
  SweepOptions& options = arguments->options;
  CLI::App& command = *app.add_subcommand("sweep", "Verify, then time, every point of a grid");
  command.footer(
      "Each axis takes a comma list. Flags win over the scenario, and both over the model.");
  command.add_option("scenario", arguments->scenario,
                     "A TOML file or a shipped scenario; with neither it nor an axis, 'default'");
  add_path(command, "-o,--output", options.output,
           "The CSV; by default standard output, or sweep.csv on a terminal");
  command.add_flag("--resume", options.resume,
                   "Keep the output's rows, and run only the missing points");
  command.add_option("--verify", arguments->verify, "Which rows the oracle checks")
      ->check(CLI::IsMember({"sample", "full"}));
  add_value(command, "--seed", options.measure.seed, "Of the data, the page order and the sample");
  add_value(command, "--repeats", options.measure.repeats,
            "Timed runs of each point; by default 3 to 25");
  command.add_option("--fail-on", arguments->fail_on, "Statuses that also give exit status 1")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember({"skipped", "inconclusive"}));
  add_path(command, "--plugin", options.plugin, "A shared library with kernels of your own");
  command.add_flag("--strict", options.strict,
                   "Hold a plugin to the bound of attnlab's own kernels");
  add_axis_flags(command,
                 {AxisGroup::model, AxisGroup::attention, AxisGroup::workload, AxisGroup::kernel,
                  AxisGroup::cache},
                 arguments->axes);
  command.callback([arguments, &status] { status = sweep(*arguments); });
}

}  // namespace attnlab

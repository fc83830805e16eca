#include "cli/shared_flags.h"

#include <algorithm>

#include "bench/worker/worker.h"
#include "scenarios/scenario.h"

namespace attnlab {

std::vector<Point> GridArguments::points(const std::string& fallback) const {
  Grid flags;
  for (const auto& [name, list] : axes) set_axis(flags, find_axis(name), list);
  if (scenario.empty() && !flags.empty()) return expand({Grid{}}, flags);
  return expand(load_scenario(scenario.empty() ? fallback : scenario).grids, flags);
}

void add_grid_flags(CLI::App& command, GridArguments& arguments, const std::string& fallback) {
  command.footer(
      "Each axis takes a comma list. Flags win over the scenario, and both over the model.");
  command.add_option(
      "scenario", arguments.scenario,
      fmt::format("A TOML file or a shipped scenario; with neither it nor an axis, '{}'",
                  fallback));
  add_axis_flags(command,
                 {AxisGroup::model, AxisGroup::attention, AxisGroup::workload, AxisGroup::kernel,
                  AxisGroup::cache},
                 arguments.axes);
}

bool FailOn::fails(int64_t skipped, int64_t inconclusive) const {
  return (skipped > 0 && std::ranges::count(statuses, "skipped") > 0) ||
         (inconclusive > 0 && std::ranges::count(statuses, "inconclusive") > 0);
}

void add_fail_on(CLI::App& command, FailOn& fail_on) {
  command.add_option("--fail-on", fail_on.statuses, "Statuses that also give exit status 1")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember({"skipped", "inconclusive"}));
}

void require_safe_output(const std::optional<Path>& output, const std::vector<Path>& inputs) {
  if (!output) return;
  require_writable(*output);
  for (const Path& input : inputs) require_distinct(input, *output);
}

void add_timeout(CLI::App& command, std::optional<double>& seconds) {
  const auto read = [&seconds](const std::string& text) {
    seconds = within("--timeout", [&] { return parse_real(text); });
    if (seconds <= 0) throw BadInput("--timeout must be above 0, got {}", text);
  };
  command
      .add_option_function<std::string>(
          "--timeout", read,
          fmt::format("After this long on one point, a kernel has hung; {} for a worker by default",
                      default_timeout_seconds))
      ->type_name("SECONDS");
}

}  // namespace attnlab

#include "cli/flags.h"
#include <unistd.h>
#include <algorithm>
#include <array>
#include "bench/worker/worker.h"
#include "scenarios/scenario.h"

namespace attnlab {
namespace {

std::string dashed(std::string name) {
  std::ranges::replace(name, '_', '-');
  return name;
}

bool is_switch_list(const std::string& text) try {
  std::ranges::for_each(split(text, ','), parse_switch);
  return true;
} catch (const BadInput&) {
  return false;
}

}  // namespace

CLI::Option* add_setting(CLI::App& command, const std::string& name, const std::string& help,
                         Settings& given) {
  const auto store = [&given, name](const std::string& text) { given[name] = text; };
  return command.add_option_function<std::string>("--" + dashed(name), store, help)
      ->type_name("VALUE");
}

void add_axis_flags(CLI::App& command, std::initializer_list<AxisGroup> groups, Settings& given) {
  static constexpr std::array headings{"Model", "Attention", "Workload", "Kernel",
                                       "Chunk and cache"};
  for (const Axis& axis : axes()) {
    if (std::ranges::count(groups, axis.group) == 0) continue;
    const std::string heading = headings[static_cast<size_t>(axis.group)];
    CLI::Option* option = add_setting(command, axis.name, axis.help, given)->group(heading);
    if (!axis.is_switch) continue;
    option->type_name("[BOOL]");
    command
        .add_flag_callback("--no-" + dashed(axis.name),
                           [&given, &axis] { given[axis.name] = "false"; })
        ->excludes(option)
        ->group(heading);
  }
}

std::vector<std::string> join_switch_values(std::vector<std::string> arguments) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto names_it = [&](const Axis& axis) {
      return axis.is_switch && arguments[i] == "--" + dashed(axis.name);
    };
    if (std::ranges::none_of(axes(), names_it)) continue;
    if (i + 1 < arguments.size() && is_switch_list(arguments[i + 1])) {
      arguments[i] += "=" + arguments[i + 1];
      arguments.erase(arguments.begin() + static_cast<std::ptrdiff_t>(i) + 1);
    } else {
      arguments[i] += "=true";
    }
  }
  return arguments;
}

CLI::Option* add_path(CLI::App& command, const std::string& flag,
                      std::optional<std::filesystem::path>& path, const std::string& help) {
  const auto store = [&path](const std::string& text) { path = text; };
  return command.add_option_function<std::string>(flag, store, help)->type_name("FILE");
}

std::vector<Point> GridArguments::points(const std::string& fallback,
                                         const FeaturesOf& features_of) const {
  Grid flags;
  for (const auto& [name, list] : axes) set_axis(flags, find_axis(name), list);
  if (scenario.empty() && !flags.empty()) return expand({Grid{}}, flags, {features_of});
  return expand(load_scenario(scenario.empty() ? fallback : scenario).grids, flags, {features_of});
}

FeaturesOf kernel_features(const std::optional<Path>& plugin) {
  if (!plugin)
    return std::bind_front(&CatalogRunner::features_of, std::make_shared<CatalogRunner>());
  return [plugin, worker = std::shared_ptr<Worker>()](const KernelChoice& choice) mutable {
    if (!worker) worker = std::make_shared<Worker>(WorkerOptions{.plugin = plugin});
    return worker->features_of(choice);
  };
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

bool FailOn::has(std::string_view status) const { return std::ranges::count(statuses, status) > 0; }

bool FailOn::fails(int64_t skipped, int64_t inconclusive) const {
  return (skipped > 0 && has("skipped")) || (inconclusive > 0 && has("inconclusive"));
}

void add_fail_on(CLI::App& command, FailOn& fail_on, std::vector<std::string> further_statuses) {
  further_statuses.insert(further_statuses.begin(), {"skipped", "inconclusive"});
  command.add_option("--fail-on", fail_on.statuses, "Statuses that also give exit status 1")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember(further_statuses));
}

void require_safe_output(const std::optional<Path>& output, const std::vector<Path>& inputs) {
  if (!output) return;
  require_writable(*output);
  for (const Path& input : inputs) require_distinct(input, *output);
}

std::optional<Path> default_output(const std::string& stem) {
  if (isatty(STDOUT_FILENO) == 0) return std::nullopt;
  Path path = stem + ".csv";
  for (int number = 2; exists(path); ++number) path = fmt::format("{}-{}.csv", stem, number);
  return path;
}

void add_verify(CLI::App& command, Verify& verify, const std::string& help) {
  const auto store = [&verify](const std::string& text) {
    verify = text == "full" ? Verify::full : Verify::sample;
  };
  command.add_option_function<std::string>("--verify", store, help)
      ->check(CLI::IsMember({"sample", "full"}));
}

void add_timeout(CLI::App& command, std::optional<double>& seconds) {
  const auto read = [&seconds](const std::string& text) {
    seconds = within("--timeout", [&] { return parse_real(text); });
    if (seconds <= 0) throw BadInput("--timeout must be above 0, got {}", text);
  };
  command
      .add_option_function<std::string>(
          "--timeout", read,
          fmt::format(
              "After this long on one point or step, a kernel has hung; {} for a worker by default",
              default_timeout_seconds))
      ->type_name("SECONDS");
}

}  // namespace attnlab

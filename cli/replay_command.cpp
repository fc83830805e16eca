#include "cli/commands.h"
#include "cli/flags.h"
#include "scenarios/scenario.h"
#include "serving/replay/replay_grid.h"

namespace attnlab {
namespace {

constexpr auto generator_heading = "The generated trace";

struct ReplayArguments {
  std::string scenario;
  Settings axes;
  ReplayOptions options;
  FailOn fail_on;
};

std::vector<ReplaySetting> settings_of(const ReplayArguments& arguments) {
  Grid flags;
  for (const auto& [name, list] : arguments.axes) {
    set_axis(flags, find_axis(replay_keys(), name), list);
  }
  const ReplayOptions& options = arguments.options;
  const Audience audience{options.dry_run ? FeaturesOf() : kernel_features(options.plugin)};
  if (arguments.scenario.empty()) return expand_replay({Grid{}}, flags, audience);
  return expand_replay(load_scenario(arguments.scenario, replay_keys()).grids, flags, audience);
}

ExitStatus replay_trace(const ReplayArguments& arguments) {
  ReplayOptions options = arguments.options;
  if (!options.output) options.output = default_output("replay");
  require_safe_output(options.output,
                      {options.trace, arguments.scenario, options.plugin.value_or("")});
  const Tally rows = run_replay(settings_of(arguments), options);
  if (options.output) {
    fmt::print(stderr, "The rows are in {}\n", one_line(options.output->string()));
  }
  if (rows.wrong > 0 || arguments.fail_on.fails(rows.skipped)) return ExitStatus::wrong;
  return rows.ok > 0 ? ExitStatus::fine : ExitStatus::cannot_run;
}

void add_generator_flags(CLI::App& command, GeneratorOptions& generator) {
  const auto add = [&](const char* flag, int64_t& value, const char* help) {
    add_value(command, flag, value, fmt::format("{}; by default {}", help, value))
        ->group(generator_heading);
  };
  add("--mean-prompt", generator.mean_prompt, "New tokens in a prompt");
  add("--mean-output", generator.mean_output, "Tokens in an output");
  add("--sessions", generator.sessions, "Conversations that are open at a time");
}

}  // namespace

void add_replay_command(CLI::App& app, ExitStatus& status) {
  const auto arguments = std::make_shared<ReplayArguments>();
  ReplayOptions& options = arguments->options;
  CLI::App& command =
      *app.add_subcommand("replay", "Serve a trace of requests with the scheduler and a kernel");
  command.footer(
      "Each axis takes a comma list. Flags win over the scenario, and both over the model.");
  command
      .add_option(
          "trace", options.trace,
          "A CSV (time, prompt, output, session), an Azure or Mooncake trace, or 'generated'")
      ->required();
  command.add_option("scenario", arguments->scenario, "A TOML file of axes");
  add_path(command, "-o,--output", options.output,
           "The CSV; by default standard output, or replay.csv on a terminal");
  const auto read_limit = [&options](const std::string& text) {
    options.limit =
        means_none(text) ? no_limit : within("--limit", [&] { return parse_integer(text); });
  };
  command
      .add_option_function<std::string>(
          "--limit", read_limit,
          "Take the first N requests, or all with 'none'; by default half a minute of work")
      ->type_name("N");
  add_value(command, "--time-format", options.time_format,
            "Where a CSV's times are ambiguous: dates as mdy, dmy or ymd; numbers as days, seconds "
            "or ms");
  command.add_flag("--dry-run", options.dry_run,
                   "Schedule the whole trace without kernels: counts and memory");
  add_verify(command, options.measure.verify, "Which tokens the oracle checks");
  add_value(command, "--seed", options.measure.seed,
            "Of the data, the page order, the sample and the generated trace");
  add_fail_on(command, arguments->fail_on);
  add_path(command, "--plugin", options.plugin,
           "A shared library with kernels of your own, which run in a worker process");
  add_timeout(command, options.timeout);
  for (const auto& axis : serving_axes())
    add_setting(command, axis.name, axis.help, arguments->axes)->group("Serving");
  add_generator_flags(command, options.generator);
  add_axis_flags(command,
                 {AxisGroup::model, AxisGroup::attention, AxisGroup::kernel, AxisGroup::cache},
                 arguments->axes);
  command.callback([arguments, &command, &status] {
    const auto is_given = [](const CLI::Option* flag) {
      return flag->get_group() == generator_heading && flag->count() > 0;
    };
    const auto given = command.get_options(is_given);
    if (!given.empty() && arguments->options.trace != generated_trace) {
      throw BadInput("{} is only for the trace 'generated'", given.front()->get_name());
    }
    status = replay_trace(*arguments);
  });
}

}  // namespace attnlab

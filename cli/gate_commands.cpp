#include <unistd.h>

#include <iostream>

#include "bench/gate/compare.h"
#include "bench/gate/timing_gate.h"
#include "bench/report/report.h"
#include "bench/sweep/shard.h"
#include "bench/worker/worker.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "serving/replay/isolated_replay.h"

namespace attnlab {
namespace {

/// What `compare` and `gate` do with their outcome.
struct VerdictArguments {
  std::optional<Path> markdown;
  FailOn fail_on;

  void add_to(CLI::App& command) {
    add_path(command, "--markdown", markdown, "Also write the summary for a pull request");
    add_fail_on(command, fail_on);
  }

  ExitStatus deliver(GateOutcome outcome) const {
    const bool fails_on_request =
        outcome.failures == 0 && fail_on.fails(outcome.skipped, outcome.inconclusive);
    if (fails_on_request) {
      std::string& title = outcome.document.title;
      title = title.substr(0, title.find(':')) + ": failed under --fail-on " +
              join(fail_on.statuses, ",");
    }
    fmt::print("{}", format_text(outcome.document));
    if (markdown) write_file(*markdown, format_markdown(outcome.document));
    if (outcome.failures > 0 || fails_on_request) return ExitStatus::wrong;
    return outcome.judged > 0 ? ExitStatus::fine : ExitStatus::cannot_run;
  }
};

/// Takes "5" or "5%", and stores 0.05.
template <class Fraction>
void add_percentage(CLI::App& command, const std::string& flag, Fraction& fraction,
                    const std::string& help) {
  const auto read = [flag, &fraction](std::string_view text) {
    if (text.ends_with('%')) text.remove_suffix(1);
    const double percent = within(flag, [&] { return parse_real(text); });
    if (percent < 0) throw BadInput("{} must not be negative, got {}", flag, text);
    fraction = percent / 100;
  };
  command.add_option_function<std::string>(flag, read, help)->type_name("PERCENT");
}

void add_compare_command(CLI::App& app, ExitStatus& status) {
  struct Arguments {
    std::string before, after;
    CompareOptions options;
    VerdictArguments verdict;
  };
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command =
      *app.add_subcommand("compare", "Fail on wrong rows and growth between two CSVs");
  command.add_option("old", arguments->before, "The baseline's results")->required();
  command.add_option("new", arguments->after, "The results to judge")->required();
  add_percentage(command, "--margin", arguments->options.margin,
                 "Growth allowed in an exact figure; 1 by default");
  add_percentage(command, "--time-margin", arguments->options.time_margin,
                 "Gate on times too, where the hardware is the same");
  arguments->verdict.add_to(command);
  command.callback([arguments, &status] {
    require_safe_output(arguments->verdict.markdown, {arguments->before, arguments->after});
    const ResultsTable before = read_results(arguments->before);
    status = arguments->verdict.deliver(
        compare_results(before, read_results(arguments->after), arguments->options));
  });
}

struct GateArguments {
  std::string baseline;
  GridArguments grid;
  TimingGateOptions options;
  std::optional<double> timeout;
  std::optional<Path> output;
  VerdictArguments verdict;
};

/// Both sides must run the same layer, so they get only what both declare.
std::vector<Point> gated_points(const GridArguments& grid, const TimingGateOptions& options) {
  const FeaturesOf of_candidate = kernel_features(options.candidate.plugin);
  std::optional<Worker> baseline;
  return grid.points("gate", [&](const KernelChoice& choice) {
    const Features features = of_candidate(choice);
    if (!baseline) baseline.emplace(options.baseline);
    try {
      return features & baseline->features_of(choice);
    } catch (const BadInput&) {  // a kernel that is newer than the baseline
      return features;
    }
  });
}

ExitStatus gate(const GateArguments& arguments) {
  TimingGateOptions options = arguments.options;
  options.candidate.timeout_seconds = arguments.timeout.value_or(default_timeout_seconds);
  options.baseline = worker_for(arguments.baseline, options.candidate);
  for (const auto& output : {arguments.output, arguments.verdict.markdown}) {
    require_safe_output(output, {arguments.grid.scenario, arguments.baseline,
                                 options.candidate.plugin.value_or("")});
  }
  const TimingGateResult result = run_timing_gate(gated_points(arguments.grid, options), options);
  if (arguments.output) write_file(*arguments.output, format_timing_csv(result));
  return arguments.verdict.deliver(summarise_timing(result, options.paired));
}

void add_gate_command(CLI::App& app, ExitStatus& status) {
  const auto arguments = std::make_shared<GateArguments>();
  TimingGateOptions& options = arguments->options;
  CLI::App& command =
      *app.add_subcommand("gate", "Fail if this build or a plugin is slower than another");
  command
      .add_option("--baseline", arguments->baseline,
                  "Another attnlab, its build folder, or a plugin")
      ->type_name("OTHER")
      ->required();
  add_path(command, "--plugin", options.candidate.plugin,
           "The plugin to judge, in place of this build's kernels");
  command.add_flag("--strict", options.candidate.strict,
                   "Hold plugins to the bound of attnlab's own kernels");
  add_percentage(command, "--margin", options.paired.margin,
                 "Slowdown allowed in a row; 5 by default");
  add_value(command, "--seed", options.paired.seed,
            "Of the data, and of the order within each pair");
  add_timeout(command, arguments->timeout);
  add_path(command, "-o,--output", arguments->output, "Also write every verdict as CSV");
  arguments->verdict.add_to(command);
  add_grid_flags(command, arguments->grid, "gate");
  command.callback([arguments, &status] { status = gate(*arguments); });
}

/// Results in, one file out.
struct FilesArguments {
  std::vector<std::string> inputs;
  std::optional<Path> output;

  void add_to(CLI::App& command, const std::string& output_help) {
    command.add_option("results", inputs, "CSV files")->required();
    add_path(command, "-o,--output", output, output_help);
  }

  std::vector<Path> checked_inputs() const {
    std::vector<Path> paths(inputs.begin(), inputs.end());
    require_safe_output(output, paths);
    return paths;
  }

  void write(const std::function<void(std::ostream&)>& to) const {
    if (output) return write_file(*output, to);
    to(std::cout);
    finish_writing(std::cout, "standard output");
  }
};

ExitStatus merge_files(const FilesArguments& arguments) {
  const Merged merged = merge_results(arguments.checked_inputs());
  arguments.write([&](std::ostream& file) { file << merged.csv; });
  for (const std::string& warning : merged.warnings) {
    fmt::print(stderr, "warning: {}\n", one_line(warning));
  }
  for (const std::string& gap : merged.gaps) fmt::print(stderr, "gap: {}\n", one_line(gap));
  fmt::print(stderr, "{}\n", merged.rows.describe());
  return merged.gaps.empty() && merged.rows.wrong == 0 ? ExitStatus::fine : ExitStatus::wrong;
}

void add_merge_command(CLI::App& app, ExitStatus& status) {
  const auto arguments = std::make_shared<FilesArguments>();
  CLI::App& command =
      *app.add_subcommand("merge", "Join the CSVs of a sweep's shards, and find its gaps");
  arguments->add_to(command, "The joined CSV; by default standard output");
  command.callback([arguments, &status] { status = merge_files(*arguments); });
}

void add_report_command(CLI::App& app) {
  const auto arguments = std::make_shared<FilesArguments>();
  CLI::App& command =
      *app.add_subcommand("report", "Draw CSVs as one HTML page that opens offline");
  arguments->add_to(command, "The page; by default standard output");
  command.callback([arguments] {
    if (!arguments->output && isatty(STDOUT_FILENO) != 0) {
      throw BadInput("name the page, as in -o report.html");
    }
    const Report report = make_report(arguments->checked_inputs());
    arguments->write([&](std::ostream& page) { write_html(report, page); });
  });
}

void add_worker_command(CLI::App& app) {
  const auto options = std::make_shared<WorkerOptions>();
  CLI::App& command =
      *app.add_subcommand("gate-worker", "Run points for another attnlab")->group("");
  add_path(command, "--plugin", options->plugin, "A shared library with more kernels");
  command.add_flag("--strict", options->strict, "Hold them to the strict bound");
  command.callback(
      [options] { serve_as_worker(options->plugin, options->strict, replay_operations()); });
}

}  // namespace

void add_gate_commands(CLI::App& app, ExitStatus& status) {
  add_gate_command(app, status);
  add_compare_command(app, status);
  add_merge_command(app, status);
  add_report_command(app);
  add_worker_command(app);
}

}  // namespace attnlab

#include <unistd.h>

#include <csignal>

#include "bench/worker/isolated_subject.h"
#include "check/run_check.h"
#include "check/subject.h"

#include "cli/commands.h"
#include "cli/flags.h"
#include "core/formats/dump.h"
#include "kernels/catalog.h"

namespace attnlab::conformance {
namespace {

struct CheckArguments {
  CheckRequest request;
  std::optional<Path> files, mask, export_folder, save_folder, junit, json;
  std::string level = "standard";
  std::optional<std::string> features;
  std::string true_means;
  FailOn fail_on;
  double timeout = 10;
};

volatile std::sig_atomic_t stop_signal = 0;

/// The first Ctrl-C or SIGTERM ends the check after its case, with a report. A second one kills it.
void report_when_interrupted(CheckOptions& options) {
  for (const int number : {SIGINT, SIGTERM}) {
    struct sigaction action {};
    action.sa_handler = [](int received) { stop_signal = received; };
    action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
    sigaction(number, &action, nullptr);
  }
  options.is_interrupted = [] { return stop_signal != 0; };
}

CheckRequest request_of(const CheckArguments& arguments) {
  CheckRequest request = arguments.request;
  from_text(arguments.level, request.options.scope.level);
  request.options.policy.on_skipped = arguments.fail_on.has("skipped");
  request.options.policy.on_incomplete = arguments.fail_on.has("incomplete");
  if (arguments.features) request.features = parse_features(*arguments.features);
  request.save_folder = arguments.save_folder.value_or(request.save_folder);
  if (request.q_offset && !arguments.files && !arguments.mask)
    throw BadInput("--q-offset needs a case or --mask");
  if (arguments.timeout <= 0)
    throw BadInput("--timeout must be positive, got {}", arguments.timeout);
  if (request.options.fuzz_seconds <= 0.0 && request.options.fuzz_seconds) {
    throw BadInput("--fuzz takes a positive number of seconds");
  }
  if ((request.features.value_or(0) & ~known_features()) != 0)
    throw BadInput("only Python's checks have {}",
                   join(feature_names(request.features.value_or(0) & ~known_features()), " and "));
  request.options.on_progress = print_progress(
      isatty(STDERR_FILENO) != 0, [](const std::string& text) { fmt::print(stderr, "{}", text); });
  return request;
}

Report report_for(const CheckArguments& arguments, const CheckRequest& request) {
  if (arguments.files) return check_files(*arguments.files, request);
  if (!arguments.mask) return check_kernel(request);
  std::optional<bool> true_is_visible;
  if (!arguments.true_means.empty()) true_is_visible = arguments.true_means == "visible";
  return check_mask_file(*arguments.mask, request, true_is_visible);
}

ExitStatus run_check(const CheckArguments& arguments) {
  CheckRequest request = request_of(arguments);
  std::optional<Catalog> catalog;
  request.open_kernel = [&](const KernelChoice& choice) -> std::unique_ptr<Subject> {
    if (!request.plugin) return std::make_unique<KernelSubject>(catalog.emplace().open(choice));
    return std::make_unique<IsolatedSubject>(
        WorkerOptions{.plugin = request.plugin, .timeout_seconds = arguments.timeout}, choice);
  };
  if (arguments.export_folder) {
    fmt::print(stderr,
               "Wrote {0} to {1}. Put each one's 'out', and 'lse' if you have it, into "
               "NAME.out.safetensors "
               "beside it, then check that folder.\n",
               export_suite(*arguments.export_folder, request),
               one_line(arguments.export_folder->string()));
    return ExitStatus::fine;
  }
  for (const auto& output : {arguments.junit, arguments.json}) {
    require_safe_output(output, {arguments.files.value_or(""), arguments.mask.value_or(""),
                                 request.plugin.value_or("")});
  }
  if (!arguments.files && !arguments.mask) report_when_interrupted(request.options);
  Report report = report_for(arguments, request);
  if (request.options.only_lists) {
    for (const CheckResult& result : report.results) fmt::print("{}\n", result.name);
    return ExitStatus::fine;
  }
  report.apply(request.options.policy);
  if (isatty(STDERR_FILENO) != 0) fmt::print(stderr, "{}", clear_progress);
  fmt::print("{}", format_text(report));
  if (arguments.junit) write_file(*arguments.junit, format_junit(report));
  if (arguments.json) write_file(*arguments.json, format_json(report));

  if (report.interrupted) {
    std::fflush(stdout);
    std::raise(stop_signal);  // so that a calling shell stops too
  }
  if (report.failed()) return ExitStatus::wrong;
  return report.ok() ? ExitStatus::fine : ExitStatus::cannot_run;
}

}  // namespace
}  // namespace attnlab::conformance

namespace attnlab {

void add_check_command(CLI::App& app, ExitStatus& status) {
  const auto arguments = std::make_shared<conformance::CheckArguments>();
  auto& request = arguments->request;
  auto& options = request.options;
  CLI::App& command =
      *app.add_subcommand("check", "Find the fault in a kernel, a dumped result or a dumped mask");
  command.footer(
      "With no file, the suite runs on a kernel. An axis that is given holds for every case, and "
      "may "
      "be a list of what the kernel takes.");
  auto* files =
      add_path(command, "case", arguments->files,
               "A case with 'out' to judge, a folder of them, or a case for --kernel to run");
  auto* plugin =
      add_path(command, "--plugin", request.plugin, "A shared library with kernels of your own");
  auto* mask =
      add_path(command, "--mask", arguments->mask, "Judge this mask, as text or safetensors")
          ->excludes(files, plugin);
  command
      .add_option("--true-means", arguments->true_means, "In a boolean mask; by default what fits")
      ->check(CLI::IsMember({"visible", "hidden"}))
      ->needs(mask);
  add_value(command, "--q-offset", request.q_offset,
            "The position of a case's or a mask's first query");
  add_value(command, "--axes", request.tensor_axes, axes_help)->type_name("ORDER")->needs(files);
  auto* exported = add_path(command, "--export", arguments->export_folder,
                            "Write the suite's cases into this folder")
                       ->type_name("FOLDER")
                       ->excludes(files, mask, plugin);

  command.add_option("--level", arguments->level, "How much of the suite")
      ->check(CLI::IsMember({"quick", "standard", "thorough"}))
      ->excludes(files, mask);
  auto* only =
      command.add_option("--only", options.only, "Groups or cases, such as window,long-003")
          ->delimiter(',')
          ->allow_extra_args(false)
          ->excludes(files, mask, exported);
  auto* list =
      command.add_flag("--list", options.only_lists, "Print the names of the cases, and run none")
          ->excludes(files, mask, exported);
  add_value(command, "--fuzz", options.fuzz_seconds, "Draw random problems for this many seconds")
      ->excludes(files, mask, exported, only, list);
  add_value(command, "--features", arguments->features,
            "Only these beside windows, such as softcap,alibi; or all")
      ->excludes(files, mask);
  add_value(command, "--max-len", request.max_len, "The most keys in a sequence")
      ->excludes(files, mask);
  add_value(command, "--seed", options.scope.seed,
            "Of the data, the page order and the random problems");
  add_value(command, "--poison", request.poison,
            "nan, large or zero, for memory that no query may see");
  add_value(command, "--timeout", arguments->timeout,
            "Seconds of its own after which a plugin hangs, on a small case")
      ->needs(plugin);
  command.add_flag("--strict", options.strict, "Imprecise results fail too");
  add_value(command, "--time-limit", options.time_limit, "Start no case after this many seconds")
      ->excludes(files, mask, exported);
  command
      .add_flag("--stop-at-failure", options.stop_at_failure, "End the check at its first failure")
      ->excludes(files, mask, exported);
  command
      .add_flag_callback(
          "--no-diagnose", [&options] { options.diagnosis_seconds = 0; },
          "Show the worst failure as it is, without shrinking it")
      ->excludes(files, mask, exported);
  add_fail_on(command, arguments->fail_on, {"incomplete"});
  command
      .add_option("--allow-gaps", options.policy.allowed_gaps,
                  "Gaps that leave the check complete, such as max_len")
      ->delimiter(',')
      ->allow_extra_args(false);
  for (const Option<conformance::Conventions>& each : conformance::declarations())
    add_setting(command, each.name, each.help, request.declarations)->group("Declarations");
  add_path(command, "--save", arguments->save_folder,
           "Where failing cases go; by default attnlab-failures")
      ->type_name("FOLDER");
  add_path(command, "--junit", arguments->junit, "Also write the report as JUnit XML")
      ->excludes(exported, list);
  add_path(command, "--json", arguments->json, "Also write the report as JSON")
      ->excludes(exported, list);
  add_axis_flags(command,
                 {AxisGroup::model, AxisGroup::attention, AxisGroup::kernel, AxisGroup::cache},
                 request.axes);
  command.callback([arguments, &status] { status = run_check(*arguments); });
}

}  // namespace attnlab

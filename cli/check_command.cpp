#include <unistd.h>

#include "bench/worker/isolated_subject.h"
#include "check/run_check.h"
#include "check/subject.h"

#include "cli/commands.h"
#include "cli/flags.h"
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

void show_check_progress(int64_t done, int64_t total) {
  fmt::print(stderr, "\rcase {}{}\x1b[K\r", done + 1,
             total > 0 ? fmt::format(" of {}", total) : "");
}

CheckRequest request_of(const CheckArguments& arguments) {
  CheckRequest request = arguments.request;
  request.options.scope.level = arguments.level == "thorough" ? Level::thorough : Level::standard;
  if (arguments.features) request.features = parse_features(*arguments.features);
  request.save_folder = arguments.save_folder.value_or(request.save_folder);
  if (request.q_offset && !arguments.files && !arguments.mask)
    throw BadInput("--q-offset needs a case or --mask");
  if (arguments.timeout <= 0)
    throw BadInput("--timeout must be positive, got {}", arguments.timeout);
  if (request.options.fuzz_seconds <= 0.0 && request.options.fuzz_seconds) {
    throw BadInput("--fuzz takes a positive number of seconds");
  }
  if (isatty(STDERR_FILENO) != 0) request.options.on_progress = show_check_progress;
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
  const Report report = report_for(arguments, request);
  if (request.options.on_progress) fmt::print(stderr, "\x1b[K");
  fmt::print("{}", format_text(report));
  if (arguments.junit) write_file(*arguments.junit, format_junit(report));
  if (arguments.json) write_file(*arguments.json, format_json(report));

  if (report.failures() > 0 || arguments.fail_on.fails(report.count(Verdict::skipped)))
    return ExitStatus::wrong;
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
      "With no file, the suite runs on a kernel. An axis that is given holds for every case; dtype "
      "and head-dim take lists.");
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
  auto* exported = add_path(command, "--export", arguments->export_folder,
                            "Write the suite's cases into this folder")
                       ->type_name("FOLDER")
                       ->excludes(files, mask, plugin);

  command.add_option("--level", arguments->level, "How much of the suite")
      ->check(CLI::IsMember({"standard", "thorough"}))
      ->excludes(files, mask);
  auto* only =
      command.add_option("--only", options.only, "Groups or cases, such as window,long-003")
          ->delimiter(',')
          ->allow_extra_args(false)
          ->excludes(files, mask, exported);
  add_value(command, "--fuzz", options.fuzz_seconds, "Draw random problems for this many seconds")
      ->excludes(files, mask, exported, only);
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
            "Seconds after which a plugin hangs, on a small case")
      ->needs(plugin);
  command.add_flag("--strict", options.strict, "Imprecise results fail too");
  add_fail_on(command, arguments->fail_on);
  add_path(command, "--save", arguments->save_folder,
           "Where failing cases go; by default attnlab-failures")
      ->type_name("FOLDER");
  add_path(command, "--junit", arguments->junit, "Also write the report as JUnit XML")
      ->excludes(exported);
  add_path(command, "--json", arguments->json, "Also write the report as JSON")->excludes(exported);
  add_axis_flags(command,
                 {AxisGroup::model, AxisGroup::attention, AxisGroup::kernel, AxisGroup::cache},
                 request.axes);
  command.callback([arguments, &status] { status = run_check(*arguments); });
}

}  // namespace attnlab

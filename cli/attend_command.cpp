#include <unistd.h>

#include "cli/commands.h"
#include "cli/flags.h"
#include "core/formats/dump.h"
#include "kernels/attend.h"
#include "kernels/catalog.h"

namespace attnlab {
namespace {

struct AttendArguments {
  std::string case_file;
  std::optional<Path> output;
  std::optional<Path> plugin;
  Settings attention;
  Settings execution;
};

void attend_case(const AttendArguments& arguments) {
  require_safe_output(arguments.output, {arguments.case_file});
  if (!arguments.output && isatty(STDOUT_FILENO) != 0) {
    throw BadInput("the output is a binary file: name it with -o");
  }
  Point how = to_point(arguments.execution);
  const bool on_cpu = how.kernel.device.value_or(DeviceKind::cpu) == DeviceKind::cpu;
  if (how.kernel.name.empty() && on_cpu && !arguments.plugin) how.kernel.name = "reference";

  const Dump dump = read_dump(arguments.case_file, arguments.attention);
  Catalog catalog(arguments.plugin);
  const Kernel& kernel = catalog.open(how.kernel);

  TensorFile results = attend(kernel, dump.item, how.run);
  results.metadata["axes"] = axes_of_results;
  for (const std::string& note : dump.notes) fmt::print(stderr, "{}\n", one_line(note));
  if (arguments.output) return write_safetensors(*arguments.output, results);
  write_safetensors(std::cout, results);
  finish_writing(std::cout, "standard output");
}

}  // namespace

void add_attend_command(CLI::App& app) {
  const auto arguments = std::make_shared<AttendArguments>();
  CLI::App& command = *app.add_subcommand("attend", "Run one case, and write its out and lse");
  command.footer(
      "The default kernel is 'reference', whose results are float64. Flags win over the case's "
      "metadata.");
  command.add_option("case", arguments->case_file, "A safetensors file with q, k and v")
      ->required();
  add_path(command, "-o,--output", arguments->output, "The safetensors file to write");
  add_path(command, "--plugin", arguments->plugin, "A shared library with kernels of your own");
  add_setting(command, "q_offset", "The position of each sequence's first query",
              arguments->attention);
  add_setting(command, "v_dim", "With --latent: how many of k's channels are the values",
              arguments->attention);
  add_setting(command, "axes", axes_help, arguments->attention)->type_name("ORDER");
  add_axis_flags(command, {AxisGroup::attention}, arguments->attention);
  add_axis_flags(command, {AxisGroup::kernel, AxisGroup::cache}, arguments->execution);
  command.callback([arguments] { attend_case(*arguments); });
}

}  // namespace attnlab

#include "cli/commands.h"
#include "cli/flags.h"
#include "serving/tune/tune.h"

namespace attnlab {
namespace {

struct TuneArguments {
  Settings axes;
  TuneOptions options;
  std::optional<Path> output;
};

void tune_node(const TuneArguments& arguments) {
  TuneOptions options = arguments.options;
  Grid flags;
  for (const auto& [name, list] : arguments.axes) {
    set_axis(flags, find_axis(name), list);
    if (name != "chunk" && flags.at(name).size() > 1) {
      throw BadInput("tune takes one value for {}, got '{}'", name, list);
    }
  }
  if (const auto chunks = flags.extract("chunk")) {
    for (const std::string& chunk : chunks.mapped()) options.chunks.push_back(parse_integer(chunk));
  }
  if (flags.contains("layer"))
    throw BadInput("tune sizes every kind of layer: --layers A:B gives it a part of the model");
  const Settings given = combinations(flags, axis_names()).front();
  if (flags.contains("mixed") && to_point(given).mixed != 0)
    throw BadInput("tune times a prefill alone: sweep and replay mix it with decodes");
  if (flags.contains("batch")) options.batch = to_point(given).batch;
  require_safe_output(arguments.output, {given.at("model")});
  run_tune(given, options, arguments.output);
}

void add_estimate_flags(CLI::App& command, NodeOptions& node) {
  const auto add = [&](const char* flag, std::optional<Bytes>& size, const char* help) {
    return add_value(command, flag, size, help)->type_name("SIZE")->group("In place of estimates");
  };
  add("--weights", node.weights, "Of this node's layers, as when they are quantised");
  add("--activations-per-token", node.activations_per_token, "For each token of a step");
  add("--logits-per-token", node.logits_per_token, "Likewise; 0 if only the last token has logits");
  add("--bytes-per-score", node.bytes_per_score, "In the score matrix; by default 4")
      ->needs("--unfused");
}

}  // namespace

void add_tune_command(CLI::App& app) {
  const auto arguments = std::make_shared<TuneArguments>();
  TuneOptions& options = arguments->options;
  CLI::App& command =
      *app.add_subcommand("tune", "Choose a chunk size and a batch size under a memory budget");
  command.footer("--chunk lists the sizes to choose from, and --batch fixes the batch.");
  add_value(command, "--memory", options.memory, "The node's memory, such as 16GiB")
      ->type_name("SIZE")
      ->required();
  add_value(command, "--layers", options.node.layers, "The node holds only layers A to B-1")
      ->type_name("A:B");
  command.add_flag("--unfused", options.node.unfused, "The engine builds the score matrix");
  CLI::Option* untimed = command.add_flag("--memory-only", options.memory_only, "Time nothing");
  const auto add_time = [&](const char* flag, std::optional<Duration>& time, const char* help) {
    add_value(command, flag, time, help)->type_name("TIME")->excludes(untimed);
  };
  add_time("--max-stall", options.max_stall, "The longest that a chunk may hold up decoding");
  add_time("--step-cost", options.cost.per_step, "What the rest of the model takes for each step");
  add_time("--token-cost", options.cost.per_token, "And for each token in a step");
  add_path(command, "-o,--output", arguments->output, "A CSV with a row for each chunk size");
  add_estimate_flags(command, options.node);
  add_axis_flags(command,
                 {AxisGroup::model, AxisGroup::attention, AxisGroup::workload, AxisGroup::kernel,
                  AxisGroup::cache},
                 arguments->axes);
  command.get_option("--model")->required();
  command.get_option("--prompt")->required();
  command.callback([arguments] { tune_node(*arguments); });
}

}  // namespace attnlab

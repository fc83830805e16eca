#include <algorithm>
#include "cli/commands.h"
#include "cli/flags.h"
#include "kernels/catalog.h"
#include "kernels/registry.h"
#include "scenarios/models.h"
#include "scenarios/scenario.h"

namespace attnlab {
namespace {

template <class T>
std::string listed(const std::vector<T>& items) {
  std::vector<std::string> texts(items.size());
  std::ranges::transform(items, texts.begin(), [](const T& item) { return to_text(item); });
  return join(texts, ", ");
}

std::string list_kernels(const Catalog& catalog) {
  Table table{{"kernel", "devices", "dtypes", "about"}};
  for (const KernelInfo& entry : catalog.entries()) {
    table.push_back({entry.name, listed(entry.devices), listed(entry.dtypes), entry.summary});
    if (const Features missing = known_features() & ~entry.features; missing != 0) {
      table.push_back({"", "", "", "without " + describe_features(missing)});
    }
    if (entry.tunings.size() > 1)
      table.push_back({"", "", "", "--tuning " + listed(entry.tunings)});
  }
  return format_table(table);
}

std::string list_devices() {
  Table table{{"device", "here"}};
  for (const DeviceKind kind : {DeviceKind::cpu, DeviceKind::gpu, DeviceKind::emulator}) {
    try {
      const DeviceInfo& info = open_device(kind).info();
      table.push_back({to_text(kind), fmt::format("{} ({})", info.hardware, info.toolchain)});
    } catch (const Unsupported& error) {
      table.push_back({to_text(kind), fmt::format("not available: {}", error.what())});
    }
  }
  return format_table(table);
}

/// Such as "0-2,5".
std::string layer_numbers(const Model& model, size_t kind) {
  std::vector<std::string> runs;
  const auto is_of_kind = [&](size_t layer) {
    return layer < model.layers.size() && model.layers[layer].kind == kind;
  };
  for (size_t layer = 0; layer < model.layers.size(); ++layer) {
    if (!is_of_kind(layer)) continue;
    const size_t first = layer;
    while (is_of_kind(layer + 1)) ++layer;
    runs.push_back(first == layer ? fmt::format("{}", first) : fmt::format("{}-{}", first, layer));
  }
  return join(runs, ",");
}

std::vector<std::string> describe_kind(const Model& model, const LayerKind& kind) {
  std::vector<std::string> pairs;
  for (const Axis& axis : axes()) {
    if (kind.attention.contains(axis.name))
      pairs.push_back(axis.name + "=" + kind.attention.at(axis.name));
  }
  const Layer layer = to_point(kind.attention).layer;
  if (kind.attends()) within(model.name, [&] { validate(layer); });
  return {kind.name, model.obstacle.empty() ? to_text(model.count(kind)) : "?",
          to_text((kind.has_cache() ? token_bytes(layer) : 0) + side_bytes_per_token(kind, layer)),
          to_text(kind.state.bytes(layer.dtype)),
          pairs.empty() ? "no attention" : join(pairs, " ")};
}

/// The presets, or one model and where its kinds lie.
std::string list_models(const std::optional<std::string>& only) {
  Table table{{"model", "layer", "count", "token_bytes", "state_bytes", "settings"}};
  Table places{{"layer", "numbers"}};
  Notes notes;
  for (const std::string& name : only ? std::vector{*only} : names_of(presets())) {
    const Model model = load_model(name);
    note_doubts(model, notes);
    for (size_t index = 0; index < model.kinds.size(); ++index) {
      std::vector<std::string>& row = table.emplace_back(describe_kind(model, model.kinds[index]));
      row.insert(row.begin(), index == 0 ? one_line(name) : "");
      if (only && model.obstacle.empty())
        places.push_back({model.kinds[index].name, layer_numbers(model, index)});
    }
  }
  std::ranges::for_each(notes, print_note);
  return format_table(table) + (places.size() > 1 ? "\n" + format_table(places) : "");
}

std::string list_scenarios() {
  Table table{{"scenario", "about"}};
  for (const ShippedScenario& shipped : shipped_scenarios()) {
    table.push_back({shipped.name, load_scenario(shipped.name).description});
  }
  return format_table(table);
}

struct ListArguments {
  std::string topic;
  std::optional<Path> plugin;
  std::optional<std::string> model;
};

void list(const ListArguments& arguments) {
  const auto wanted = [&](const char* topic) {
    return arguments.topic.empty() || arguments.topic == topic;
  };
  if (arguments.model && arguments.topic != "models")
    throw BadInput("--model is only for 'list models'");
  std::vector<std::string> tables;
  if (wanted("kernels")) tables.push_back(list_kernels(Catalog(arguments.plugin)));
  if (wanted("devices")) tables.push_back(list_devices());
  if (wanted("models")) tables.push_back(list_models(arguments.model));
  if (wanted("scenarios")) tables.push_back(list_scenarios());
  fmt::print("{}", join(tables, "\n"));
}

}  // namespace

void add_list_command(CLI::App& app) {
  const auto arguments = std::make_shared<ListArguments>();
  CLI::App& command =
      *app.add_subcommand("list", "Show the kernels, devices, models and scenarios");
  command.add_option("topic", arguments->topic, "Only these")
      ->check(CLI::IsMember({"kernels", "devices", "models", "scenarios"}));
  add_path(command, "--plugin", arguments->plugin, "Show this library's kernels too");
  add_value(
      command, "--model", arguments->model,
      "With 'models': show only this preset or config.json, and where its kinds of layer lie");
  command.callback([arguments] { list(*arguments); });
}

}  // namespace attnlab

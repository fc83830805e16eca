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
      table.push_back({"", "", "", "without " + listed(feature_names(missing))});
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

std::string list_models() {
  Table table{{"model", "settings"}};
  for (const Preset& preset : presets()) {
    std::vector<std::string> pairs;
    for (const Axis& axis : axes()) {
      if (preset.settings.contains(axis.name))
        pairs.push_back(axis.name + "=" + preset.settings.at(axis.name));
    }
    table.push_back({preset.name, join(pairs, " ")});
  }
  return format_table(table);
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
};

void list(const ListArguments& arguments) {
  const auto wanted = [&](const char* topic) {
    return arguments.topic.empty() || arguments.topic == topic;
  };
  std::vector<std::string> tables;
  if (wanted("kernels")) tables.push_back(list_kernels(Catalog(arguments.plugin)));
  if (wanted("devices")) tables.push_back(list_devices());
  if (wanted("models")) tables.push_back(list_models());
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
  command.callback([arguments] { list(*arguments); });
}

}  // namespace attnlab

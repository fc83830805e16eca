#include "cli/listing.h"

#include <algorithm>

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

}  // namespace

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

}  // namespace attnlab

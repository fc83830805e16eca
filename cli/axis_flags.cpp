#include "cli/axis_flags.h"

#include <algorithm>
#include <array>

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

void add_axis_flags(CLI::App& command, std::initializer_list<AxisGroup> groups, Settings& given) {
  static constexpr std::array headings{"Model", "Attention", "Workload", "Kernel",
                                       "Chunk and cache"};
  for (const Axis& axis : axes()) {
    if (std::ranges::count(groups, axis.group) == 0) continue;
    const std::string flag = "--" + dashed(axis.name);
    const std::string heading = headings[static_cast<size_t>(axis.group)];
    const auto store = [&given, &axis](const std::string& text) { given[axis.name] = text; };
    CLI::Option* option = command.add_option_function<std::string>(flag, store, axis.help)
                              ->type_name("VALUE")
                              ->group(heading);
    if (!axis.is_switch) continue;
    option->type_name("[BOOL]");
    command.add_flag_callback("--no-" + dashed(axis.name), [store] { store("false"); })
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

}  // namespace attnlab

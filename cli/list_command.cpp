#include "cli/axis_flags.h"
#include "cli/commands.h"
#include "cli/listing.h"

namespace attnlab {
namespace {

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

// Flags made from the table of axes.
#pragma once

#include <CLI/CLI.hpp>
#include <filesystem>

#include "scenarios/axes.h"

namespace attnlab {

/// Adds a flag for each axis of these groups. The texts of those that are given land in `given`,
/// which must outlive the parsing. A switch is --name, --no-name or --name=LIST.
void add_axis_flags(CLI::App& command, std::initializer_list<AxisGroup> groups, Settings& given);

/// Joins "--switch true,false" into "--switch=true,false", so that a switch takes a value like any
/// other axis, yet never swallows the file name that follows it.
std::vector<std::string> join_switch_values(std::vector<std::string> arguments);

/// Adds an option whose text is read by from_text.
template <class T>
CLI::Option* add_value(CLI::App& command, const std::string& flag, T& value,
                       const std::string& help) {
  const auto read = [flag, &value](const std::string& text) {
    within(flag, [&] { from_text(text, value); });
  };
  return command.add_option_function<std::string>(flag, read, help)->type_name("VALUE");
}

/// Adds an option that names a file.
CLI::Option* add_path(CLI::App& command, const std::string& flag,
                      std::optional<std::filesystem::path>& path, const std::string& help);

}  // namespace attnlab

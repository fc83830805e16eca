// Flags that several commands share, above all those made from the table of axes.
#pragma once

#include <CLI/CLI.hpp>
#include <filesystem>
#include "bench/sweep/verify.h"
#include "scenarios/grid.h"

namespace attnlab {

/// Adds --NAME, whose text lands in `given` under `name`.
CLI::Option* add_setting(CLI::App& command, const std::string& name, const std::string& help,
                         Settings& given);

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

struct GridArguments {
  std::string scenario;
  Settings axes;

  /// With neither a scenario nor an axis, those of the shipped scenario `fallback`.
  std::vector<Point> points(const std::string& fallback, const FeaturesOf& features_of) const;
};

/// Of this build's kernels and a plugin's. A plugin is loaded in a worker, and only when asked
/// about.
FeaturesOf kernel_features(const std::optional<std::filesystem::path>& plugin);

/// The scenario, and a flag for every axis.
void add_grid_flags(CLI::App& command, GridArguments& arguments, const std::string& fallback);

/// What fails a command besides a wrong result or a regression.
struct FailOn {
  std::vector<std::string> statuses;

  bool has(std::string_view status) const;
  bool fails(int64_t skipped, int64_t inconclusive = 0) const;
};

void add_fail_on(CLI::App& command, FailOn& fail_on,
                 std::vector<std::string> further_statuses = {});

/// Finds out, before the work, that an output cannot be written or is one of the inputs.
void require_safe_output(const std::optional<std::filesystem::path>& output,
                         const std::vector<std::filesystem::path>& inputs);

/// Sixty columns are unreadable on a terminal, so there the rows go to a new file, STEM.csv or
/// STEM-2.csv and so on. Absent if standard output is no terminal.
std::optional<std::filesystem::path> default_output(const std::string& stem);

void add_verify(CLI::App& command, Verify& verify, const std::string& help);

/// --timeout, in seconds.
void add_timeout(CLI::App& command, std::optional<double>& seconds);

}  // namespace attnlab

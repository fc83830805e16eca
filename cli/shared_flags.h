// Flags that `sweep` shares with the gates.
#pragma once

#include "cli/axis_flags.h"

namespace attnlab {

struct GridArguments {
  std::string scenario;
  Settings axes;

  /// With neither a scenario nor an axis, those of the shipped scenario `fallback`.
  std::vector<Point> points(const std::string& fallback) const;
};

/// The scenario, and a flag for every axis.
void add_grid_flags(CLI::App& command, GridArguments& arguments, const std::string& fallback);

/// What fails a command besides a wrong result or a regression.
struct FailOn {
  std::vector<std::string> statuses;

  bool fails(int64_t skipped, int64_t inconclusive = 0) const;
};

void add_fail_on(CLI::App& command, FailOn& fail_on);

/// Finds out, before the work, that an output cannot be written or is one of the inputs.
void require_safe_output(const std::optional<std::filesystem::path>& output,
                         const std::vector<std::filesystem::path>& inputs);

/// --timeout, in seconds.
void add_timeout(CLI::App& command, std::optional<double>& seconds);

}  // namespace attnlab

#pragma once

#include "scenarios/axes.h"

namespace attnlab {

/// The values to try for some axes, by name. Its points are all their combinations.
using Grid = std::map<std::string, std::vector<std::string>>;

inline constexpr int64_t max_points = 100'000;

/// Sets an axis from a comma list, checking each value. Throws BadInput.
void set_axis(Grid& grid, const Axis& axis, std::string_view list);

/// The valid points of each grid in turn, with later axes of the table changing faster. `flags` win
/// over the grids, and both over the model. Throws BadInput if any point is invalid.
std::vector<Point> expand(const std::vector<Grid>& grids, const Grid& flags);

}  // namespace attnlab

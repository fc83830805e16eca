#pragma once

#include <memory>

#include "scenarios/models.h"

namespace attnlab {

/// The values to try for some axes, by name. Its points are all their combinations.
using Grid = std::map<std::string, std::vector<std::string>>;

inline constexpr int64_t max_points = 100'000;

/// An axis as a grid sees it, whatever it sets.
struct GridKey {
  template <class Owner>
  GridKey(const Option<Owner>& axis)
      : name(axis.name), check([set = axis.set](std::string_view text) {
          Owner scratch;
          set(scratch, text);
        }) {}

  std::string name;
  std::function<void(std::string_view)> check;  ///< throws BadInput
};

/// Those of axes().
const std::vector<GridKey>& sweep_keys();

/// Sets an axis from a comma list, checking each value. Throws BadInput.
void set_axis(Grid& grid, const GridKey& axis, std::string_view list);

/// Each grid with `flags` in place of its own values. Throws BadInput past max_points.
std::vector<Grid> overridden(const std::vector<Grid>& grids, const Grid& flags);

/// Ready to run. Throws BadInput.
Point valid_point(const Settings& settings);

/// Of the grid's values for the named axes, with later names changing faster.
std::vector<Settings> combinations(const Grid& grid, std::span<const std::string> names);

/// The features that a kernel declares.
using FeaturesOf = std::function<Features(const KernelChoice&)>;

/// Whom a model's layer is for.
struct Audience {
  /// Asked only where the answer matters. If empty, every kernel gets the model's true layer.
  FeaturesOf features_of;
  std::function<void(const std::string&)> tell = print_note;
};

/// The valid points of each grid in turn, with later axes of the table changing faster. `flags` win
/// over the grids, and both over the model. Throws BadInput if any point is invalid.
std::vector<Point> expand(const std::vector<Grid>& grids, const Grid& flags,
                          const Audience& audience = {});

/// A point, and what it was made from.
struct ModelPoint {
  Point point;
  Settings given;
  std::shared_ptr<const Model> model;
};

std::vector<ModelPoint> expand_with_models(const std::vector<Grid>& grids, const Grid& flags,
                                           const Audience& audience);

}  // namespace attnlab

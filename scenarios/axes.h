// The one table of axes, which serves flags, scenario files, model presets and CSV columns.
#pragma once

#include <algorithm>
#include <map>

#include "core/support/option.h"
#include "scenarios/point.h"

namespace attnlab {

enum class AxisGroup {
  model,      ///< shapes and dtype, which a case takes from its tensors instead
  attention,  ///< scalar_terms()
  workload,
  kernel,
  cache,
};

struct Axis : Option<Point> {
  AxisGroup group;
  bool is_switch = false;  ///< true or false
};

const std::vector<Axis>& axes();
const std::vector<std::string>& axis_names();

/// By its name, with dashes or underscores. Throws BadInput.
template <class Named>
const Named& find_axis(const std::vector<Named>& table, std::string_view name) {
  std::string spelled(name);
  std::ranges::replace(spelled, '-', '_');
  const auto found = std::ranges::find(table, spelled, &Named::name);
  if (found == table.end()) throw unknown_name("key", name, names_of(table));
  return *found;
}

inline const Axis& find_axis(std::string_view name) { return find_axis(axes(), name); }

/// One value for each of some axes, by name.
using Settings = std::map<std::string, std::string>;

/// Sets the named axes and the defaults that follow from them. Does not read `model` or validate.
Point to_point(Settings settings);

/// Every axis, as resolved.
Settings to_settings(const Point& point);

}  // namespace attnlab

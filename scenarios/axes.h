// The one table of axes, which serves flags, scenario files, model presets and CSV columns.
#pragma once

#include <map>

#include "core/option.h"
#include "scenarios/point.h"

namespace attnlab {

enum class AxisGroup {
  model,      ///< shapes and dtype, which a case takes from its tensors instead
  attention,  ///< layer_options()
  workload,
  kernel,
  cache,
};

struct Axis : Option<Point> {
  AxisGroup group;
  bool is_switch = false;  ///< true or false
};

const std::vector<Axis>& axes();

/// By its name, with dashes or underscores. Throws BadInput.
const Axis& find_axis(std::string_view name);

/// One value for each of some axes, by name.
using Settings = std::map<std::string, std::string>;

/// Sets the named axes and the defaults that follow from them. Does not read `model` or validate.
Point to_point(Settings settings);

/// Every axis, as resolved.
Settings to_settings(const Point& point);

}  // namespace attnlab

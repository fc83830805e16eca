// What a sweep tells its reader at the end.
#pragma once

#include "bench/results/row.h"

namespace attnlab {

struct Tally {
  int64_t ok = 0;
  int64_t wrong = 0;
  int64_t skipped = 0;

  void add(const std::string& status);
  /// "5 rows: 4 ok, 0 wrong, 1 skipped"
  std::string describe() const;
};

Tally tally(std::span<const Row> rows);

/// For each row, "name=value ..." of the axes in which the rows differ. It leaves out what follows
/// from another axis, such as a model's heads or a layout's strides.
std::vector<std::string> distinguishing_labels(
    std::span<const Row> rows, const std::vector<std::string>& names = names_of(axes()));

/// The same for rows in any form.
using AxisValue = std::function<const std::string&(size_t row, const std::string& axis)>;
std::vector<std::string> distinguishing_labels(
    size_t rows, const AxisValue& value_of,
    const std::vector<std::string>& names = names_of(axes()));

/// The settings that won each workload and phase, under a header.
Table winners(std::span<const Row> rows);

/// A table of the settings that won each workload and phase, then the counts of the rows with the
/// reasons for skips.
std::string summarise(std::span<const Row> rows);

}  // namespace attnlab

// A CSV trace's times. They are read as a whole, since one cell seldom shows what it means.
#pragma once

#include "core/formats/csv.h"
#include "serving/traces/trace.h"

namespace attnlab {

/// What the headings say of plain numbers in the column.
enum class TimeNumbers {
  seconds,
  milliseconds,
  unstated,    ///< seconds, with a warning
  were_dates,  ///< a spreadsheet's serial days if they look like those, and otherwise seconds
};

/// In seconds from any start, for each row. Throws BadInput with the line and the cause.
std::vector<double> read_times(const CsvTable& table, size_t column, TimeNumbers numbers,
                               const TimeOptions& options);

}  // namespace attnlab

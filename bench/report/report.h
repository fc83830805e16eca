// `attnlab report`: results files as one HTML page that opens offline.
#pragma once

#include "bench/report/section.h"
#include "core/formats/file.h"

namespace attnlab {

inline constexpr size_t max_report_rows = 50'000;

struct Report {
  Tally counts;  ///< of the newest run of each row
  Table facts;   ///< name and value: the files, hardware and commits
  std::vector<Section> sections;
  std::vector<std::string> columns;
  std::vector<Row> rows;  ///< all of them
};

/// Where several files have the same row, the last is the newest. Throws BadInput.
Report make_report(std::span<const Path> inputs);

void write_html(const Report& report, std::ostream& page);

}  // namespace attnlab

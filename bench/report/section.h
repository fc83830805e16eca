// What a report holds, with nothing of HTML in it. All text is plain text.
#pragma once

#include "bench/results/row.h"

namespace attnlab {

struct Dot {
  double x = 0;  ///< in a bar chart, the bar's place among Chart::bars
  double y = 0;
  std::string tip;
  bool is_hollow = false;
};

enum class Look {
  data,
  fault,
  noise,  ///< a difference that may be noise
  limit,  ///< a dashed line without markers
};

struct Series {
  std::string name;
  std::vector<Dot> dots;
  Look look = Look::data;
};

struct Scale {
  std::string title;
  bool logarithmic = false;
};

/// In one chart: as many as have colours that are easy to tell apart.
inline constexpr size_t max_lines = 8;

enum class ChartKind { lines, dots, bars };

struct Chart {
  ChartKind kind = ChartKind::lines;
  std::string title;
  Scale x, y;  ///< bars lie on their side, and their lengths are y
  std::vector<Series> series;
  std::vector<std::string> bars;

  /// Adds it if there is none of that name.
  Series& series_named(const std::string& name, Look look = Look::data);
};

struct Section {
  std::string id, title, note;
  Table table;  ///< header first
  std::vector<Chart> charts;

  bool empty() const { return table.size() < 2 && charts.empty() && note.empty(); }
};

/// The rows that are equal in every axis but `free_axes`, in order of appearance. The hardware and
/// the phase count as axes.
std::vector<RowList> group_rows(const RowList& rows, std::span<const std::string> free_axes);

/// Of timed prefill and decode rows, as are the next three. Those are empty if the rows have
/// nothing to say on their subject.
Section choice_section(const RowList& timed);
/// Throughput against chunk size and batch size.
Section throughput_section(const RowList& timed);
/// The cost of each cache kind, layout, page size and stride.
Section layout_section(const RowList& timed);
Section roofline_section(const RowList& timed);

Section failure_section(const RowList& sweeps, const RowList& replays);
/// Error against the bound.
Section error_section(const RowList& rows);
/// Latency against throughput.
Section serving_section(const RowList& replays);

/// A row that was run more than once, as the first and the last file have it.
struct Rerun {
  const Row& before;
  const Row& after;
};

Section change_section(std::span<const Rerun> reruns);

}  // namespace attnlab

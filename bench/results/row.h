// One row of any of attnlab's CSVs, and what tells rows apart.
#pragma once

#include "bench/results/columns.h"
#include "scenarios/axes.h"

namespace attnlab {

inline constexpr int results_schema = 1;

inline constexpr size_t id_length = 9;
/// The letter keeps a spreadsheet from reading it as a number.
inline std::string make_id(char letter, int64_t bits) {
  return fmt::format("{}{:08x}", letter, static_cast<uint32_t>(bits));
}

/// The text of cells, by the names of their columns.
using Cells = std::map<std::string, std::string>;

/// Holds each cell as the text that a file has for it, so that a row which is read and written
/// again keeps its bytes. A cell that was never set reads as empty, as 0, or as no enumerator.
class Row {
 public:
  Row(const Cells& cells = {});

  template <class Value>
  void set(const Column<Value>& column, const std::type_identity_t<Value>& value) {
    if constexpr (std::is_enum_v<Value>) {
      set_cell(column.name, name_of(value));
    } else {
      set_cell(column.name, fmt::format(fmt::runtime(column.format), value));
    }
  }
  void erase(const AnyColumn& column);

  const std::string& operator[](const Column<std::string>& column) const { return text(column); }
  double operator[](const Column<double>& column) const { return number(column); }
  int64_t operator[](const Column<int64_t>& column) const;
  std::optional<Phase> operator[](const Column<Phase>& column) const;
  std::optional<Status> operator[](const Column<Status>& column) const;

  bool has(const AnyColumn& column) const { return !text(column).empty(); }
  const std::string& text(const AnyColumn& column) const { return cell(column.name); }
  double number(const AnyColumn& column) const;

  // By a name that is known only at run time: an axis's, or one from a file.
  const std::string& cell(const std::string& name) const;
  void set_cell(const std::string& name, std::string text);
  Cells cells() const;

  /// Where a sweep's column stands in a row. Loops over many rows look that up once.
  static std::optional<size_t> place_of(const std::string& name);
  void set_cell(size_t place, std::string&& text) { sweep_cells_[place] = std::move(text); }

  bool operator==(const Row&) const = default;

 private:
  /// In the order of a sweep's columns. A map would take twice the memory for a large file.
  std::vector<std::optional<std::string>> sweep_cells_;
  Cells other_cells_;
};

/// Some of the rows that another holds.
using RowList = std::vector<const Row*>;

RowList list_of(std::span<const Row> rows);
RowList rows_where(RowList rows, const std::function<bool(const Row&)>& is_wanted);
/// The rows with equal keys, in order of appearance.
std::vector<RowList> group_by(const RowList& rows,
                              const std::function<std::string(const Row&)>& key);

std::vector<std::string> axis_names_but(std::span<const std::string> left_out);

/// A header, and a line for each row.
std::string format_rows(std::span<const Row> rows, std::span<const std::string> columns);
std::string format_row(const Row& row, std::span<const std::string> columns);

/// The phase and the axes of a sweep, which identify a row across files, but for `free_axes`.
std::string row_key(const Row& row, std::span<const std::string> free_axes = {},
                    std::span<const std::string> names = axis_names());

/// For each row, "name=value ..." of those of the named columns in which the rows differ. It leaves
/// out what follows from an earlier one, such as a model's heads or a layout's strides.
std::vector<std::string> distinguishing_labels(std::span<const Row* const> rows,
                                               std::span<const std::string> names = axis_names());
std::vector<std::string> distinguishing_labels(std::span<const Row> rows,
                                               std::span<const std::string> names = axis_names());

/// The same by the hardware and the axes of a file, but for `free_axes`.
std::vector<std::string> labels_of(const RowList& rows, FileKind file,
                                   std::span<const std::string> free_axes = {});

struct Tally {
  int64_t ok = 0;
  int64_t wrong = 0;
  int64_t skipped = 0;

  void add(const Row& row);
  /// "5 rows: 4 ok, 0 wrong, 1 skipped"
  std::string describe() const;
};

Tally tally(std::span<const Row> rows);

}  // namespace attnlab

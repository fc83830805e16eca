// Checks and respells what CsvTable finds in a results file.
#include <algorithm>
#include <array>
#include <unordered_map>

#include "bench/results/results_file.h"
#include "core/formats/csv.h"

namespace attnlab {
namespace {

std::string snake_case(std::string_view heading) {
  std::string name = lower_case(heading);
  std::ranges::replace_if(
      name, [](char letter) { return letter == ' ' || letter == '-'; }, '_');
  return name;
}

/// The column of each heading. Those of the user's own are text.
std::vector<AnyColumn> identify_columns(const CsvTable& csv, std::span<const AnyColumn> known) {
  std::vector<AnyColumn> columns;
  const auto named = [&](const std::string& name) {
    return std::ranges::find(columns, name, &AnyColumn::name);
  };
  for (const std::string& heading : csv.header.cells) {
    const std::string name =
        heading.empty() ? fmt::format("column_{}", columns.size() + 1) : snake_case(heading);
    if (named(name) != columns.end()) {
      throw BadInput("{}: the column '{}' appears twice", csv.header.place(), name);
    }
    columns.push_back({name});
  }
  // Beside our time_us, a "Time (us)" is the user's own. Alone, it is ours.
  for (const AnyColumn& ours : known) {
    if (const auto same = named(ours.name); same != columns.end()) {
      *same = ours;
    } else if (const std::optional<size_t> place = csv.find({ours.name})) {
      columns[*place] = ours;
    }
  }
  return columns;
}

void check_figure(const AnyColumn& column, const std::string& cell) {
  if (std::ranges::all_of(cell, [](char letter) { return letter >= '0' && letter <= '9'; })) return;
  if (column.type == CellType::real_or_inf && lower_case(cell) == "inf") return;
  if (column.is_axis && means_none(cell)) return;
  if (parse_real(cell) < 0) throw BadInput("expected a number from 0 up, got '{}'", cell);
  // 1.000 may be a thousand. Spreadsheets write a count of twelve digits or more as 1.2E+11.
  const bool is_rounded = cell.find_first_of("eE") != std::string::npos;
  if (column.type == CellType::count && !is_rounded) parse_integer(cell);
}

/// Every axis, from those that are given. None of them depends on the workload.
Settings with_defaults(Settings given) {
  // Resolved strides include their padding, and would be taken for a custom layout's.
  if (given.contains("layout") && given["layout"] != "custom") {
    given.erase("k_strides");
    given.erase("v_strides");
  }
  given["prompt"] = "1";  // which every layer can run; a tree has no decode
  Point point = to_point(given);
  KernelChoice& kernel = point.kernel;
  if (!kernel.device)
    kernel.device = kernel.name.starts_with("cuda") ? DeviceKind::gpu : DeviceKind::cpu;
  if (kernel.name.empty()) kernel.name = kernel.device == DeviceKind::cpu ? "cpu" : "cuda";
  validate(point);
  Settings settings = to_settings(point);
  settings["prompt"] = "0";
  return settings;
}

/// Checks the cells of one column, and puts them into rows as attnlab spells them.
class Respeller {
 public:
  explicit Respeller(const AnyColumn& column)
      : column_(column), place_(Row::place_of(column.name)) {
    const auto found = std::ranges::find(axes(), column.name, &Axis::name);
    if (found != axes().end()) axis_ = &*found;
  }

  void put(std::string& cell, Row& row) {
    respell(cell);
    if (cell.empty()) return;
    place_ ? row.set_cell(*place_, std::move(cell)) : row.set_cell(column_.name, std::move(cell));
  }

 private:
  void respell(std::string& cell) {
    if (axis_ != nullptr) {
      cell = axis_value(cell);  // whose complaints name the axis
      return;
    }
    within(column_.name, [&] {
      if (column_.type == CellType::phase) {
        cell = phase_names[parse_choice(cell, phase_names)];
      } else if (column_.type == CellType::status) {
        cell = status_names[parse_choice(cell, status_names)];
      } else if (column_.type != CellType::text && column_.type != CellType::option) {
        check_figure(column_, cell);
      }
    });
  }

  const std::string& axis_value(const std::string& cell) {
    if (const auto known = spellings_.find(cell); known != spellings_.end()) return known->second;
    // An empty cell can stand for a term that is off, but not for a value that follows from others.
    if (cell.empty() && !means_none(with_defaults({}).at(axis_->name)))
      throw BadInput("{} is empty: fill it in, or remove the column", axis_->name);
    Point scratch;
    axis_->set(scratch, without_exponent(cell));
    return spellings_[cell] = axis_->get(scratch);
  }

  const AnyColumn& column_;
  std::optional<size_t> place_;
  const Axis* axis_ = nullptr;
  std::unordered_map<std::string, std::string> spellings_;  ///< an axis has few values
};

Row respelled_row(CsvRecord cells, std::span<Respeller> respellers) {
  Row row;
  for (size_t place = 0; place < cells.size(); ++place) respellers[place].put(cells[place], row);
  if (row.number(column::schema) > results_schema) {
    throw BadInput("it has schema {}, and this release reads up to {}", row.text(column::schema),
                   results_schema);
  }
  return row;
}

void add_missing_axes(ResultsTable& table) {
  std::vector<std::string> missing, deciding, workload;
  for (const Axis& axis : axes()) {
    const bool is_missing = std::ranges::count(table.columns, axis.name) == 0;
    (is_missing                          ? missing
     : axis.group == AxisGroup::workload ? workload
                                         : deciding)
        .push_back(axis.name);
  }
  if (missing.empty()) return;
  table.columns.insert(table.columns.end(), missing.begin(), missing.end());

  std::unordered_map<std::string, Settings> known_defaults;
  for (size_t index = 0; index < table.rows.size(); ++index) {
    Row& row = table.rows[index];
    Settings& settings = known_defaults[row_key(row, workload)];
    if (settings.empty()) {
      for (const std::string& name : deciding) settings[name] = row.cell(name);
      settings = within(fmt::format("line {}", table.lines[index]),
                        [&] { return with_defaults(settings); });
    }
    for (const std::string& name : missing) row.set_cell(name, settings[name]);
  }
}

/// Those of a user's own axes, which `tuning` names too, keep their headings as they are.
void keep_headings_of_tuning(const CsvTable& csv, std::vector<AnyColumn>& columns) {
  const std::optional<size_t> tuning = csv.find({column::tuning.name});
  if (!tuning || csv.rows.empty()) return;
  const std::string pairs = ";" + csv.rows[0].cells[*tuning];
  for (size_t place = 0; place < columns.size(); ++place) {
    const std::string& heading = csv.header.cells[place];
    if (columns[place].files == 0 && pairs.find(";" + heading + "=") != std::string::npos)
      columns[place].name = heading;
  }
}

/// Looks at the column that identify_columns takes for the phase.
bool has_replay_row(const CsvTable& csv) {
  const std::vector<AnyColumn> columns =
      identify_columns(csv, std::array<AnyColumn, 1>{column::phase});
  const auto place =
      std::ranges::find(columns, CellType::phase, &AnyColumn::type) - columns.begin();
  return std::ranges::any_of(csv.rows, [&](const CsvRow& row) {
    return bare_name(row.cells[place]) == name_of(Phase::replay);
  });
}

}  // namespace

ResultsTable::ResultsTable(std::string_view text) {
  CsvTable csv(text, std::array{ColumnNames{column::phase.name}, ColumnNames{column::status.name}});
  if (csv.ends_mid_row) {
    throw BadInput("its last row is cut short; finish the sweep with --resume");
  }
  is_replay = has_replay_row(csv);
  std::vector<AnyColumn> found =
      identify_columns(csv, is_replay ? columns_of(of_sweep | of_replay) : columns_of(of_sweep));
  keep_headings_of_tuning(csv, found);
  columns = names_of(found);
  std::vector<size_t> may_hold_numbers;
  for (size_t place = 0; place < found.size(); ++place) {
    if (found[place].type != CellType::text) may_hold_numbers.push_back(place);
  }
  csv.use_decimal_points(may_hold_numbers);

  std::vector<Respeller> respellers(found.begin(), found.end());
  for (CsvRow& row : csv.rows) {
    rows.push_back(
        within(row.place(), [&] { return respelled_row(std::move(row.cells), respellers); }));
    lines.push_back(row.line);
  }
  if (!is_replay) add_missing_axes(*this);
}

void ResultsTable::add_columns_to(std::vector<std::string>& names) const {
  for (const std::string& name : columns) {
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
}

ResultsTable read_results(const Path& path) {
  const std::string text = read_file(path, max_results_bytes);
  return within(path.string(), [&] { return ResultsTable(text); });
}

}  // namespace attnlab

#include "bench/results/row.h"

#include <charconv>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "core/formats/csv.h"

namespace attnlab {
namespace {

/// Where each of a sweep's columns stands among them.
const std::unordered_map<std::string, size_t>& sweep_places() {
  static const auto places = [] {
    std::unordered_map<std::string, size_t> all;
    for (const AnyColumn& column : columns_of(of_sweep)) all.emplace(column.name, all.size());
    return all;
  }();
  return places;
}

template <class Enum>
std::optional<Enum> enumerator_named(const std::string& name, std::span<const std::string> names) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

/// A spreadsheet drops the last digits of a scale.
std::string to_six_digits(const std::string& value) {
  double real = 0;
  const char* const end = value.data() + value.size();
  const bool is_real = value.size() > 7 && value.find('.') != std::string::npos &&
                       std::from_chars(value.data(), end, real).ptr == end;
  return is_real ? fmt::format("{:.6g}", real) : value;
}

}  // namespace

Row::Row(const Cells& cells) : sweep_cells_(sweep_places().size()) {
  for (const auto& [name, text] : cells) set_cell(name, text);
}

std::optional<size_t> Row::place_of(const std::string& name) {
  static const auto& places = sweep_places();
  const auto found = places.find(name);
  return found == places.end() ? std::nullopt : std::optional(found->second);
}

void Row::erase(const AnyColumn& column) {
  if (const auto place = place_of(column.name)) sweep_cells_[*place].reset();
  other_cells_.erase(column.name);
}

int64_t Row::operator[](const Column<int64_t>& column) const {
  return std::llround(number(column));
}

std::optional<Phase> Row::operator[](const Column<Phase>& column) const {
  return enumerator_named<Phase>(text(column), phase_names);
}

std::optional<Status> Row::operator[](const Column<Status>& column) const {
  return enumerator_named<Status>(text(column), status_names);
}

double Row::number(const AnyColumn& column) const {
  return std::strtod(text(column).c_str(), nullptr);
}

const std::string& Row::cell(const std::string& name) const {
  static const std::string empty;
  if (const auto place = place_of(name)) {
    const std::optional<std::string>& text = sweep_cells_[*place];
    return text ? *text : empty;
  }
  return other_cells_.contains(name) ? other_cells_.at(name) : empty;
}

void Row::set_cell(const std::string& name, std::string text) {
  if (const auto place = place_of(name)) return set_cell(*place, std::move(text));
  other_cells_[name] = std::move(text);
}

Cells Row::cells() const {
  Cells all = other_cells_;
  for (const auto& [name, place] : sweep_places()) {
    if (sweep_cells_[place]) all[name] = *sweep_cells_[place];
  }
  return all;
}

RowList list_of(std::span<const Row> rows) {
  RowList list;
  for (const Row& row : rows) list.push_back(&row);
  return list;
}

RowList rows_where(RowList rows, const std::function<bool(const Row&)>& is_wanted) {
  std::erase_if(rows, [&](const Row* row) { return !is_wanted(*row); });
  return rows;
}

std::vector<RowList> group_by(const RowList& rows,
                              const std::function<std::string(const Row&)>& key) {
  std::unordered_map<std::string, size_t> places;
  std::vector<RowList> groups;
  for (const Row* row : rows) {
    const auto [place, is_new] = places.try_emplace(key(*row), groups.size());
    if (is_new) groups.emplace_back();
    groups[place->second].push_back(row);
  }
  return groups;
}

std::vector<std::string> axis_names_but(std::span<const std::string> left_out) {
  std::vector<std::string> names = axis_names();
  for (const std::string& name : left_out) std::erase(names, name);
  return names;
}

std::string format_rows(std::span<const Row> rows, std::span<const std::string> columns) {
  std::string text = format_csv(columns);
  for (const Row& row : rows) text += format_row(row, columns);
  return text;
}

std::string format_row(const Row& row, std::span<const std::string> columns) {
  CsvRecord record;
  for (const std::string& name : columns) record.push_back(row.cell(name));
  return format_csv(record);
}

std::string row_key(const Row& row, std::span<const std::string> free_axes,
                    std::span<const std::string> names) {
  std::string key = row.text(column::phase);
  for (const std::string& name : names) {
    key += '\0';
    if (std::ranges::count(free_axes, name) == 0) key += to_six_digits(row.cell(name));
  }
  return key;
}

std::vector<std::string> distinguishing_labels(std::span<const Row* const> rows,
                                               std::span<const std::string> names) {
  std::vector<std::string> labels(rows.size());
  // Rows whose labels are the same so far. An axis is named only where it tells them apart.
  std::vector<std::vector<size_t>> alike(1, std::vector<size_t>(rows.size()));
  std::iota(alike[0].begin(), alike[0].end(), 0);
  for (const std::string& name : names) {
    std::vector<std::vector<size_t>> finer;
    for (const std::vector<size_t>& group : alike) {
      std::map<std::string_view, std::vector<size_t>> parts;
      for (const size_t row : group) parts[rows[row]->cell(name)].push_back(row);
      for (auto& [value, part] : parts) {
        for (const size_t row : part) {
          if (parts.size() > 1)
            labels[row] += fmt::format("{}{}={}", labels[row].empty() ? "" : " ", name, value);
        }
        if (part.size() > 1) finer.push_back(std::move(part));
      }
    }
    alike = std::move(finer);
  }
  return labels;
}

std::vector<std::string> distinguishing_labels(std::span<const Row> rows,
                                               std::span<const std::string> names) {
  return distinguishing_labels(list_of(rows), names);
}

std::vector<std::string> labels_of(const RowList& rows, FileKind file,
                                   std::span<const std::string> free_axes) {
  std::vector<std::string> names;
  for (const AnyColumn& each : columns_of(file)) {
    if (each.is_axis && std::ranges::count(free_axes, each.name) == 0) names.push_back(each.name);
  }
  names.push_back(column::hardware.name);
  return distinguishing_labels(rows, names);
}

void Tally::add(const Row& row) {
  const std::optional<Status> status = row[column::status];
  ++(status == Status::ok ? ok : status == Status::wrong ? wrong : skipped);
}

std::string Tally::describe() const {
  return fmt::format("{}: {} ok, {} wrong, {} skipped", counted(ok + wrong + skipped, "row"), ok,
                     wrong, skipped);
}

Tally tally(std::span<const Row> rows) {
  Tally counts;
  for (const Row& row : rows) counts.add(row);
  return counts;
}

}  // namespace attnlab

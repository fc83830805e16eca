#include "bench/results/results_table.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace attnlab {
namespace {

std::string column_name(std::string_view heading) {
  std::string name = lower_case(heading);
  std::ranges::replace_if(
      name, [](char letter) { return letter == ' ' || letter == '-'; }, '_');
  return name;
}

/// Skips whatever title was put above the header.
std::string_view from_header(std::string_view text) {
  constexpr int max_title_lines = 20;
  for (int line = 0; line < max_title_lines && !text.empty(); ++line) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    const std::string words = lower_case(text.substr(0, end));
    if (words.find("phase") != std::string::npos && words.find("status") != std::string::npos) {
      return text;
    }
    text.remove_prefix(std::min(text.find_first_not_of("\r\n", end), text.size()));
  }
  throw BadInput(
      "it has no header with 'phase' and 'status'; expected attnlab's results as UTF-8 CSV");
}

using Respell = std::function<void(std::string& cell)>;

Respell one_of(const std::vector<std::string>& choices) {
  return [choices](std::string& cell) { cell = choices[parse_choice(cell, choices)]; };
}

Respell axis_value(const Axis& axis, bool decimal_commas) {
  const bool is_text = axis.name == "model" || axis.name == "kernel" || axis.name == "tuning";
  return [&axis, has_commas = decimal_commas && !is_text,
          spellings = std::unordered_map<std::string, std::string>{}](std::string& cell) mutable {
    auto [spelling, is_new] = spellings.try_emplace(cell);
    if (is_new) {
      if (has_commas) std::ranges::replace(cell, ',', '.');
      Point scratch;
      axis.set(scratch, cell);
      spelling->second = axis.get(scratch);
    }
    cell = spelling->second;
  };
}

bool is_all_digits(const std::string& cell) {
  return std::ranges::all_of(cell, [](char letter) { return letter >= '0' && letter <= '9'; });
}

Respell figure_value(const std::string& column, bool decimal_commas) {
  static const std::set<std::string> measured{"error_ratio", "gflops", "peak_gflops",
                                              "pct_of_limit"};
  const bool is_count = !measured.contains(column) && !column.ends_with("_per_s") &&
                        !column.ends_with("_pct") && !column.ends_with("_us") &&
                        !column.ends_with("_ms");
  return [is_count, decimal_commas, may_be_infinite = column == "error_ratio"](std::string& cell) {
    if (is_all_digits(cell) || (may_be_infinite && lower_case(cell) == "inf")) return;
    if (decimal_commas) std::ranges::replace(cell, ',', '.');
    if (parse_real(cell) < 0) throw BadInput("expected a number from 0 up, got '{}'", cell);
    // 1.000 may be a thousand. Spreadsheets write a count of twelve digits or more as 1.2E+11.
    if (is_count && cell.find_first_of("eE") == std::string::npos) parse_integer(cell);
  };
}

/// Null for text and for columns of the user's own.
Respell respelling_of(const std::string& column, bool decimal_commas) {
  static const std::set<std::string> text{"variant", "hardware", "toolchain", "commit",
                                          "seed",    "sweep_id", "shard",     "reason"};
  if (column == "phase") return one_of({"prefill", "decode", "append", "replay"});
  if (column == "status") return one_of({"ok", "wrong", "skipped"});
  const auto axis = std::ranges::find(axes(), column, &Axis::name);
  if (axis != axes().end()) return axis_value(*axis, decimal_commas);
  const bool is_latency = (column.starts_with("ttft_") || column.starts_with("tbt_"));
  const bool is_ours = std::ranges::count(result_columns(), column) > 0;
  if (!is_latency && (!is_ours || text.contains(column))) return nullptr;
  return figure_value(column, decimal_commas);
}

/// Every axis, from those that are given. None of them depends on the workload.
Settings with_defaults(Settings given) {
  // Resolved strides include their padding, and would be taken for a custom layout's.
  if (given.contains("layout") && given["layout"] != "custom") {
    given.erase("k_strides");
    given.erase("v_strides");
  }
  given["decode"] = "1";
  Point point = to_point(given);
  KernelChoice& kernel = point.kernel;
  if (!kernel.device)
    kernel.device = kernel.name.starts_with("cuda") ? DeviceKind::gpu : DeviceKind::cpu;
  if (kernel.name.empty()) kernel.name = kernel.device == DeviceKind::cpu ? "cpu" : "cuda";
  validate(point);
  Settings settings = to_settings(point);
  settings["decode"] = "0";
  return settings;
}

}  // namespace

ResultsTable::ResultsTable(std::string_view text) {
  text = from_header(text);
  const char separator = separator_of(text);
  records_ = parse_csv(text, separator);
  const CsvRecord header = records_.front();
  read_header(header);
  if (!text.ends_with('\n') && !text.ends_with('\r') && records_.back().size() < header.size()) {
    throw BadInput("its last row is cut short; finish the sweep with --resume");
  }
  // Joining files with cat repeats the header.
  std::erase_if(records_, [&](const CsvRecord& record) {
    return record == header || std::ranges::all_of(record, &std::string::empty);
  });
  respell_cells(separator != ',');

  for (size_t index = 0; index < size(); ++index) {
    is_replay_ = is_replay_ || cell(index, "phase") == "replay";
    if (number_in(cell(index, "schema")) > results_schema) {
      throw BadInput("it has schema {}, and this release reads up to {}", cell(index, "schema"),
                     results_schema);
    }
  }
  if (!is_replay_) add_missing_axes();
}

void ResultsTable::read_header(const CsvRecord& header) {
  for (const std::string& heading : header) {
    std::string name = column_name(heading);
    if (name.empty()) name = fmt::format("column_{}", columns_.size() + 1);
    if (!places_.try_emplace(name, columns_.size()).second) {
      throw BadInput("the column '{}' appears twice", name);
    }
    columns_.push_back(name);
  }
  for (const char* needed : {"phase", "status"}) {
    if (!places_.contains(needed)) throw BadInput("it has no column '{}'", needed);
  }
}

void ResultsTable::respell_cells(bool decimal_commas) {
  std::vector<Respell> respellings;
  respellings.reserve(columns_.size());
  for (const std::string& column : columns_)
    respellings.push_back(respelling_of(column, decimal_commas));
  for (size_t index = 0; index < size(); ++index) {
    CsvRecord& record = records_[index];
    while (record.size() > columns_.size() && record.back().empty()) record.pop_back();
    if (record.size() > columns_.size()) {
      throw BadInput("row {} has {} cells, and the header {}", index + 1, record.size(),
                     columns_.size());
    }
    record.resize(columns_.size());
    for (size_t place = 0; place < record.size(); ++place) try {
        if (respellings[place]) respellings[place](record[place]);
      } catch (const BadInput& error) {
        const std::string column = columns_[place] + ": ";
        const bool is_named = std::string_view(error.what()).starts_with(column);
        throw BadInput("row {}: {}{}", index + 1, is_named ? "" : column, error.what());
      }
  }
}

void ResultsTable::add_missing_axes() {
  const size_t width = columns_.size();
  std::vector<size_t> deciding;
  for (const Axis& axis : axes()) {
    const auto [place, is_missing] = places_.try_emplace(axis.name, columns_.size());
    axis_places_.push_back(place->second);
    if (is_missing) columns_.push_back(axis.name);
    if (!is_missing && axis.group != AxisGroup::workload) deciding.push_back(place->second);
  }
  if (columns_.size() == width) return;

  std::unordered_map<std::string, CsvRecord> known_defaults;
  for (size_t index = 0; index < size(); ++index) {
    CsvRecord& record = records_[index];
    std::string key;
    for (const size_t place : deciding) extend_key(key, record[place]);
    CsvRecord& defaults = known_defaults[key];
    if (defaults.empty()) {
      Settings settings;
      for (const size_t place : deciding) settings[columns_[place]] = record[place];
      settings = within(fmt::format("row {}", index + 1), [&] { return with_defaults(settings); });
      for (size_t place = width; place < columns_.size(); ++place)
        defaults.push_back(settings[columns_[place]]);
    }
    record.reserve(columns_.size());
    record.insert(record.end(), defaults.begin(), defaults.end());
  }
}

const std::string& ResultsTable::cell(size_t index, const std::string& column) const {
  static const std::string empty;
  const auto place = places_.find(column);
  return place == places_.end() ? empty : records_[index][place->second];
}

Row ResultsTable::row(size_t index) const {
  Row row;
  for (size_t place = 0; place < columns_.size(); ++place) {
    if (!records_[index][place].empty()) row[columns_[place]] = records_[index][place];
  }
  return row;
}

std::vector<Row> ResultsTable::rows() const {
  std::vector<Row> all(size());
  for (size_t index = 0; index < size(); ++index) all[index] = row(index);
  return all;
}

std::string ResultsTable::key(size_t index) const {
  std::string key = cell(index, "phase");
  for (const size_t place : axis_places_) extend_key(key, records_[index][place]);
  return key;
}

ResultsTable read_results(const Path& path) {
  const std::string text = read_file(path, max_results_bytes);
  return within(path.string(), [&] { return ResultsTable(text); });
}

}  // namespace attnlab

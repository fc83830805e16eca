#include "bench/gate/compare.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "bench/sweep/summary.h"

namespace attnlab {
namespace {

enum class Gated {
  always,
  same_code_path,  ///< on other hardware a kernel may take another, with other needs
  same_toolchain,
  never,
};

struct ExactFigure {
  std::string column;
  Gated gated;
};

const std::array<ExactFigure, 11> exact_figures{{
    {"cache_bytes", Gated::always},
    {"workspace_bytes", Gated::same_code_path},
    {"sectors_read", Gated::always},
    {"sectors_written", Gated::always},
    {"bank_conflicts", Gated::always},
    {"mma_instructions", Gated::always},
    {"barriers", Gated::always},
    {"shared_bytes", Gated::always},
    {"instructions", Gated::same_toolchain},
    {"spill_bytes", Gated::same_toolchain},
    {"registers", Gated::never},  // more of them are often the price of a faster kernel
}};

struct Place {
  const ResultsTable* table;
  size_t index;

  const std::string& operator[](const std::string& column) const {
    return table->cell(index, column);
  }
};

struct Finding {
  std::string what, before, after, change;
  double log_ratio = 0;  ///< of a time
  size_t place = 0;      ///< in Comparison::places_
};

std::unordered_map<std::string, size_t> index_by_key(const ResultsTable& table, const char* which) {
  if (table.is_replay()) throw BadInput("the {} file is from replay; compare reads sweeps", which);
  std::unordered_map<std::string, size_t> indices(table.size());
  for (size_t index = 0; index < table.size(); ++index) {
    const auto [entry, is_new] = indices.try_emplace(table.key(index), index);
    if (is_new) continue;
    throw BadInput(
        "rows {} and {} of the {} file have the same phase and axes; 'merge' drops duplicates",
        entry->second + 1, index + 1, which);
  }
  return indices;
}

class Comparison {
 public:
  Comparison(const ResultsTable& before, const ResultsTable& after, const CompareOptions& options)
      : options_(options) {
    auto unmatched = index_by_key(before, "old");
    if (unmatched.empty()) throw BadInput("the old file has no rows");
    std::vector<std::optional<size_t>> partners(after.size());
    for (const auto& [key, index] : index_by_key(after, "new")) {
      if (const auto match = unmatched.extract(key)) partners[index] = match.mapped();
    }
    for (size_t index = 0; index < after.size(); ++index) {
      places_.push_back({&after, index});
      if (partners[index]) {
        judge(Place{&before, *partners[index]}, places_.back());
      } else {
        added_.push_back(places_.back());
        judge(std::nullopt, places_.back());
      }
    }
    std::set<size_t> missing;
    for (const auto& entry : unmatched) missing.insert(entry.second);
    for (const size_t index : missing) {
      missing_.push_back(places_.emplace_back(Place{&before, index}));
      note(failures_, {.what = "missing row", .before = missing_.back()["status"]});
    }
  }

  GateOutcome finish() {
    labels_ = distinguishing_labels(
        places_.size(), [&](size_t place, const std::string& axis) -> auto& {
          return places_[place][axis];
        });
    outcome_.failures = std::ssize(failures_);
    Document& document = outcome_.document;
    document.title =
        fmt::format("Exact gate: {}", !failures_.empty()    ? counted(failures_.size(), "failure")
                                      : outcome_.judged > 0 ? "passed"
                                                            : "nothing to compare");
    add_table("Failures:", failures_);
    add_hint();
    add_table("Changes that do not fail:", changes_);
    add_times();
    for (const auto& [text, rows] : caveats_) {
      document.add(fmt::format("In {}, {}.", counted(rows, "row"), text));
    }
    document.add(
        fmt::format("{} compared, {} missing, {} new, {} skipped, {} inconclusive. Exact figures "
                    "may grow by {:g}%.",
                    counted(outcome_.judged, "row"), missing_.size(), added_.size(),
                    outcome_.skipped, outcome_.inconclusive, 100 * options_.margin));
    return std::move(outcome_);
  }

 private:
  void note(std::vector<Finding>& findings, Finding finding) const {
    finding.place = places_.size() - 1;
    findings.push_back(std::move(finding));
  }

  void judge(const std::optional<Place>& before, Place after) {
    const std::string was = before ? (*before)["status"] : "absent";
    const std::string& status = after["status"];
    if (status == "skipped") ++outcome_.skipped;
    if (status == "wrong" || (status == "skipped" && before && was != "skipped")) {
      note(failures_,
           {status == "wrong" ? "wrong" : "newly skipped", was, status, after["reason"]});
    } else if (status == "ok" && was == "ok") {
      ++outcome_.judged;
      for (const ExactFigure& figure : exact_figures) judge_figure(figure, *before, after);
      judge_time(*before, after);
    } else if (status == "ok" && before) {
      note(changes_, {"status", was, status});
    }
  }

  void judge_figure(const ExactFigure& figure, Place before, Place after) {
    const std::string& column = figure.column;
    if (before[column].empty()) return;
    if (after[column].empty()) return caveat("the new file has no " + column + " to compare");
    const auto differs = [&](const char* what) { return before[what] != after[what]; };
    bool gated = figure.gated != Gated::never;
    if (figure.gated == Gated::same_toolchain && differs("toolchain")) {
      gated = false;
      caveat(fmt::format("{} is not gated, because the toolchain differs: {}, now {}", column,
                         before["toolchain"], after["toolchain"]));
    }
    if (figure.gated == Gated::same_code_path && differs("hardware") && differs("variant")) {
      gated = false;
      caveat(column + " is not gated, because other hardware took another code path");
    }
    const double old_value = *number_in(before[column]);
    const double new_value = *number_in(after[column]);
    // A spreadsheet keeps six digits of a large count.
    const bool is_rounded =
        (before[column] + after[column]).find_first_of("eE") != std::string::npos;
    if (std::abs(new_value - old_value) <= (is_rounded ? 1e-5 * old_value : 0)) return;
    const bool fails = gated && new_value - old_value > old_value * options_.margin;
    note(fails ? failures_ : changes_,
         {column, before[column], after[column],
          old_value > 0 ? format_change(new_value / old_value) : "from 0"});
  }

  void judge_time(Place before, Place after) {
    const double old_time = number_in(before["time_us"]).value_or(0);
    const double new_time = number_in(after["time_us"]).value_or(0);
    if (old_time <= 0 || new_time <= 0) {
      if (old_time > 0 && options_.time_margin) {
        inconclusive("the new file has no time_us to compare");
      }
      return;
    }
    const double ratio = new_time / old_time;
    const Finding finding{"time_us", before["time_us"], after["time_us"],
                          fmt::format("{:.2f}x", ratio), std::log(ratio)};
    note(times_, finding);
    if (before["hardware"] != after["hardware"]) {
      const std::string text =
          fmt::format("times are not gated, because the hardware differs: {}, now {}",
                      before["hardware"], after["hardware"]);
      return options_.time_margin ? inconclusive(text) : caveat(text);
    }
    if (!options_.time_margin || ratio <= 1 + *options_.time_margin) return;
    const double noise =
        number_in(before["noise_pct"]).value_or(0) + number_in(after["noise_pct"]).value_or(0);
    if (ratio <= 1 + *options_.time_margin + noise / 100) {
      return inconclusive("the time is past the margin by less than its noise");
    }
    note(failures_, finding);
  }

  void caveat(const std::string& text) { ++caveats_[text]; }

  void inconclusive(const std::string& why) {
    ++outcome_.inconclusive;
    caveat(why);
  }

  void add_table(const std::string& heading, std::span<const Finding> findings) {
    Table table{{"kernel", "phase", "point", "what", "old", "new", "change"}};
    for (const Finding& finding : findings.first(std::min(findings.size(), max_document_rows))) {
      const Place& place = places_[finding.place];
      table.push_back({place["kernel"], place["phase"], labels_[finding.place], finding.what,
                       finding.before, finding.after, finding.change});
    }
    outcome_.document.add(heading, table, findings.size());
  }

  void add_times() {
    constexpr size_t most_shown = 10;
    if (times_.empty()) return;
    double sum = 0;
    for (const Finding& time : times_) sum += time.log_ratio;
    std::ranges::stable_sort(times_, std::greater{},
                             [](const Finding& time) { return std::abs(time.log_ratio); });
    const std::string rule =
        options_.time_margin
            ? fmt::format("They may grow by {:g}% and their noise", 100 * *options_.time_margin)
            : "They are not gated";
    outcome_.document.add(fmt::format(
        "Times, new over old, have a geometric mean of {:.2f}x in {}. {}.",
        std::exp(sum / static_cast<double>(times_.size())), counted(times_.size(), "row"), rule));
    std::erase_if(times_, [](const Finding& time) { return time.log_ratio == 0; });
    add_table("The largest changes in time:",
              std::span(times_).first(std::min(times_.size(), most_shown)));
  }

  /// The usual cause of missing rows is one axis, such as the threads on another machine.
  void add_hint() {
    if (missing_.empty() || added_.empty()) return;
    for (const Axis& axis : axes()) {
      std::set<std::string_view> old_values;
      for (const Place& place : missing_) old_values.insert(place[axis.name]);
      const auto is_old = [&](const Place& place) { return old_values.contains(place[axis.name]); };
      if (std::ranges::any_of(added_, is_old)) continue;
      return outcome_.document.add(
          fmt::format("The missing rows and the new ones differ in {}: {}, now {}.", axis.name,
                      missing_[0][axis.name], added_[0][axis.name]));
    }
  }

  const CompareOptions& options_;
  std::vector<Place> places_;  ///< the new rows, then the missing ones
  std::vector<Place> missing_, added_;
  std::vector<Finding> failures_, changes_, times_;
  std::map<std::string, size_t> caveats_;  ///< with the rows that each applies to
  std::vector<std::string> labels_;
  GateOutcome outcome_;
};

}  // namespace

GateOutcome compare_results(const ResultsTable& before, const ResultsTable& after,
                            const CompareOptions& options) {
  return Comparison(before, after, options).finish();
}

}  // namespace attnlab

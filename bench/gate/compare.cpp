#include "bench/gate/compare.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>

namespace attnlab {
namespace {

struct Finding {
  std::string what, before, after, change;
  double log_ratio = 0;  ///< of a time
  size_t row = 0;        ///< in Comparison::rows_
};

std::unordered_map<std::string, size_t> index_by_key(const ResultsTable& table, const char* which) {
  if (table.is_replay) throw BadInput("the {} file is from replay; compare reads sweeps", which);
  std::unordered_map<std::string, size_t> indices(table.rows.size());
  for (size_t index = 0; index < table.rows.size(); ++index) {
    const auto [entry, is_new] = indices.try_emplace(row_key(table.rows[index]), index);
    if (is_new) continue;
    throw BadInput(
        "lines {} and {} of the {} file have the same phase and axes; 'merge' drops duplicates",
        table.lines[entry->second], table.lines[index], which);
  }
  return indices;
}

class Comparison {
 public:
  Comparison(const ResultsTable& before, const ResultsTable& after, const CompareOptions& options)
      : options_(options) {
    auto unmatched = index_by_key(before, "old");
    if (unmatched.empty()) throw BadInput("the old file has no rows");
    std::vector<std::optional<size_t>> partners(after.rows.size());
    for (const auto& [key, index] : index_by_key(after, "new")) {
      if (const auto match = unmatched.extract(key)) partners[index] = match.mapped();
    }
    for (size_t index = 0; index < after.rows.size(); ++index) {
      const Row& row = after.rows[index];
      rows_.push_back(&row);
      if (!partners[index]) added_.push_back(&row);
      judge(partners[index] ? &before.rows[*partners[index]] : nullptr, row);
    }
    std::set<size_t> missing;
    for (const auto& entry : unmatched) missing.insert(entry.second);
    for (const size_t index : missing) {
      missing_.push_back(rows_.emplace_back(&before.rows[index]));
      note(failures_, {.what = "missing row", .before = missing_.back()->text(column::status)});
    }
  }

  GateOutcome finish() {
    labels_ = distinguishing_labels(rows_);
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
    finding.row = rows_.size() - 1;
    findings.push_back(std::move(finding));
  }

  /// `before` is null for a new row.
  void judge(const Row* before, const Row& after) {
    const std::optional<Status> was = before ? (*before)[column::status] : std::nullopt;
    const Status now = *after[column::status];
    const std::string old_status = was ? name_of(*was) : "absent";
    if (now == Status::skipped) ++outcome_.skipped;
    if (now == Status::wrong || (now == Status::skipped && was && was != now)) {
      note(failures_, {now == Status::wrong ? "wrong" : "newly skipped", old_status, name_of(now),
                       after[column::reason]});
    } else if (now == Status::ok && was == now) {
      ++outcome_.judged;
      for (const AnyColumn& figure : columns_) judge_figure(figure, *before, after);
      judge_time(*before, after);
      outcome_.inconclusive += std::exchange(is_row_inconclusive_, false) ? 1 : 0;
    } else if (now == Status::ok && was) {
      note(changes_, {column::status.name, old_status, name_of(now)});
    }
  }

  void judge_figure(const AnyColumn& figure, const Row& before, const Row& after) {
    if (figure.gated == Gated::unexamined || (!before.has(figure) && !after.has(figure))) return;
    if (!before.has(figure) || !after.has(figure)) {
      const std::string text = fmt::format("the {} file has no {} to compare",
                                           after.has(figure) ? "old" : "new", figure.name);
      return figure.gated == Gated::only_shown ? caveat(text) : inconclusive(text);
    }
    const auto differs = [&](const auto& origin) { return before[origin] != after[origin]; };
    bool gated = figure.gated != Gated::only_shown;
    if (figure.gated == Gated::same_toolchain && differs(column::toolchain)) {
      gated = false;
      caveat(fmt::format("{} is not gated, because the toolchain differs: {}, now {}", figure.name,
                         before[column::toolchain], after[column::toolchain]));
    }
    if (figure.gated == Gated::same_code_path && differs(column::hardware) &&
        differs(column::variant)) {
      gated = false;
      caveat(figure.name + " is not gated, because other hardware took another code path");
    }
    if (before.text(figure) == after.text(figure)) return;
    const double old_value = before.number(figure);
    const double new_value = after.number(figure);
    // A spreadsheet keeps six digits of a large count.
    const bool is_rounded =
        (before.text(figure) + after.text(figure)).find_first_of("eE") != std::string::npos;
    if (std::abs(new_value - old_value) <= (is_rounded ? 1e-5 * old_value : 0)) return;
    const bool fails = gated && new_value - old_value > old_value * options_.margin;
    note(fails ? failures_ : changes_,
         {figure.name, before.text(figure), after.text(figure),
          old_value > 0 ? format_change(new_value / old_value) : "from 0"});
  }

  void judge_time(const Row& before, const Row& after) {
    const double old_time = before[column::time_us];
    const double new_time = after[column::time_us];
    if (old_time <= 0 || new_time <= 0) {
      if ((old_time > 0 || new_time > 0) && options_.time_margin)
        inconclusive(
            fmt::format("the {} file has no time_us to compare", old_time > 0 ? "new" : "old"));
      return;
    }
    const double ratio = new_time / old_time;
    const Finding finding{column::time_us.name, before.text(column::time_us),
                          after.text(column::time_us), fmt::format("{:.2f}x", ratio),
                          std::log(ratio)};
    note(times_, finding);
    if (before[column::hardware] != after[column::hardware]) {
      const std::string text =
          fmt::format("times are not gated, because the hardware differs: {}, now {}",
                      before[column::hardware], after[column::hardware]);
      return options_.time_margin ? inconclusive(text) : caveat(text);
    }
    if (!options_.time_margin || ratio <= 1 + *options_.time_margin) return;
    const double noise = before[column::noise_pct] + after[column::noise_pct];
    if (ratio <= 1 + *options_.time_margin + noise / 100) {
      return inconclusive("the time is past the margin by less than its noise");
    }
    note(failures_, finding);
  }

  void caveat(const std::string& text) { ++caveats_[text]; }

  void inconclusive(const std::string& why) {
    is_row_inconclusive_ = true;
    caveat(why);
  }

  void add_table(const std::string& heading, std::span<const Finding> findings) {
    Table table{{"kernel", "phase", "point", "what", "old", "new", "change"}};
    for (const Finding& finding : findings.first(std::min(findings.size(), max_document_rows))) {
      const Row& row = *rows_[finding.row];
      table.push_back({row[column::kernel], row.text(column::phase), labels_[finding.row],
                       finding.what, finding.before, finding.after, finding.change});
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
      for (const Row* row : missing_) old_values.insert(row->cell(axis.name));
      const auto is_old = [&](const Row* row) { return old_values.contains(row->cell(axis.name)); };
      if (std::ranges::any_of(added_, is_old)) continue;
      return outcome_.document.add(
          fmt::format("The missing rows and the new ones differ in {}: {}, now {}.", axis.name,
                      missing_[0]->cell(axis.name), added_[0]->cell(axis.name)));
    }
  }

  const CompareOptions& options_;
  const std::vector<AnyColumn> columns_ = columns_of(of_sweep);
  std::vector<const Row*> rows_;  ///< the new rows, then the missing ones
  std::vector<const Row*> missing_, added_;
  std::vector<Finding> failures_, changes_, times_;
  std::map<std::string, size_t> caveats_;  ///< with the rows that each applies to
  std::vector<std::string> labels_;
  bool is_row_inconclusive_ = false;
  GateOutcome outcome_;
};

}  // namespace

GateOutcome compare_results(const ResultsTable& before, const ResultsTable& after,
                            const CompareOptions& options) {
  return Comparison(before, after, options).finish();
}

}  // namespace attnlab

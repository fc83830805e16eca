#include "check/masks/masks.h"

#include <algorithm>

#include "check/diagnosis/reading.h"
#include "check/masks/mask_rows.h"
#include "core/support/text.h"
#include "reference/visibility.h"

namespace attnlab::conformance {
namespace {

class MaskJudge {
 public:
  MaskJudge(const MaskDump& dump, const MaskRules& rules)
      : dump_(dump),
        lengths_{dump.queries, dump.keys, rules.q_offset.value_or(dump.keys - dump.queries)},
        right_{.layer = {.spec = rules.spec}},
        misreadings_(misreadings({.layer = right_.layer}, right_)) {
    std::erase_if(misreadings_, [](const Reading& reading) { return !reading.about_mask; });
    flag_shows_ = dump.additive           ? false
                  : rules.true_is_visible ? *rules.true_is_visible
                                          : likelier_polarity();
  }

  CheckResult run() const {
    const char* form = dump_.additive ? "an additive mask"
                       : flag_shows_  ? "a mask in which true, or 1, is visible"
                                      : "a mask in which 0, or false, is visible";
    CheckResult result{.description =
                           fmt::format("{} from position {} on {}, read as {}",
                                       counted(dump_.queries, "query", "queries"),
                                       lengths_.q_offset, counted(dump_.keys, "key"), form)};
    Diagnosis diagnosis{.summary = dump_.flaw};
    const std::optional<int64_t> row = first_wrong_row(right_, flag_shows_);
    std::string faults = join(faults_that_fit(flag_shows_, !row), ", or ");
    if (dump_.flaw.empty() && row) {
      if (!first_wrong_row(right_, !flag_shows_)) faults = "the mask is inverted";
      const MaskPair masks = rows_around(*row);
      diagnosis.summary = fmt::format(
          "{}{}{}{}", dump_.slices > 1 ? fmt::format("slice {}, ", *row / dump_.queries) : "",
          masks.describe(), faults.empty() ? "" : ": ", faults);
      diagnosis.details = masks.draw();
      diagnosis.kind = faults;
    }
    if (!diagnosis.summary.empty()) {
      result.judgement = {Verdict::wrong, diagnosis.summary};
    } else {
      diagnosis.summary =
          faults.empty() ? "every entry is right"
                         : "every entry is right, but these lengths cannot tell whether " + faults;
    }
    diagnosis.details += result.description + "\n";
    result.diagnosis = std::move(diagnosis);
    return result;
  }

 private:
  bool seen(int64_t row, int64_t key, bool flag_shows) const {
    return dump_.flagged[row * dump_.keys + key] == flag_shows;
  }

  int64_t wrong_keys(const Reading& reading, int64_t row, bool flag_shows) const {
    const int64_t position = reading.first_position(lengths_) + row % dump_.queries;
    int64_t count = 0;
    for (int64_t key = 0; key < dump_.keys; ++key) {
      count += seen(row, key, flag_shows) != is_visible(reading.layer.spec, position, key) ? 1 : 0;
    }
    return count;
  }

  std::optional<int64_t> first_wrong_row(const Reading& reading, bool flag_shows) const {
    for (int64_t row = 0; row < dump_.slices * dump_.queries; ++row) {
      if (wrong_keys(reading, row, flag_shows) > 0) return row;
    }
    return std::nullopt;
  }

  std::vector<std::string> faults_that_fit(bool flag_shows, bool nearby_only) const {
    std::vector<std::string> faults;
    for (const Reading& reading : misreadings_) {
      if ((reading.nearby || !nearby_only) && !first_wrong_row(reading, flag_shows))
        faults.push_back(reading.fault);
    }
    return faults;
  }

  /// Whether true means visible. It prefers the meaning under which the mask is right, then one
  /// under which it is a known misreading, then the one with more right entries.
  bool likelier_polarity() const {
    int64_t wrong = 0;
    for (int64_t row = 0; row < dump_.slices * dump_.queries; ++row)
      wrong += wrong_keys(right_, row, true);
    const int64_t entries = std::ssize(dump_.flagged);
    const bool mostly = 2 * wrong <= entries;
    if (wrong == 0 || wrong == entries) return mostly;
    for (const bool nearby_only : {true, false}) {
      for (const bool polarity : {mostly, !mostly}) {
        if (!faults_that_fit(polarity, nearby_only).empty()) return polarity;
      }
    }
    return mostly;
  }

  MaskPair rows_around(int64_t row) const {
    MaskPair masks;
    const int64_t first = row - row % dump_.queries;
    for (const int64_t index : rows_to_draw(row - first, dump_.queries)) {
      masks.expected.push_back(mask_row(right_.layer.spec, lengths_.q_offset + index, dump_.keys));
      MaskRow& actual = masks.actual.emplace_back(masks.expected.back());
      for (int64_t key = 0; key < dump_.keys; ++key)
        actual.sees[key] = seen(first + index, key, flag_shows_);
    }
    return masks;
  }

  const MaskDump& dump_;
  Lengths lengths_;
  Reading right_;
  std::vector<Reading> misreadings_;
  bool flag_shows_ = true;
};

}  // namespace

CheckResult judge_mask(const MaskDump& dump, const MaskRules& rules) {
  validate(rules.spec);
  require_range("q_offset", rules.q_offset.value_or(0), -max_position, max_position);
  CheckResult result = MaskJudge(dump, rules).run();
  if (result.judgement.verdict == Verdict::pass) return result;
  for (const MaskDump& other : dump.other_readings) {
    const bool is_right = MaskJudge(other, rules).run().judgement.verdict == Verdict::pass;
    result.diagnosis.value().details += fmt::format(
        "its first {} was read as entries. If that holds pandas' labels, the mask is {}. Save it "
        "with np.savetxt, which leaves no doubt\n",
        other.keys < dump.keys ? "column" : "row", is_right ? "right" : "wrong too");
    if (!is_right) continue;
    result.judgement.verdict = Verdict::skipped;
    result.judgement.undecided = true;
  }
  return result;
}

}  // namespace attnlab::conformance

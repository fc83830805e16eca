#include "check/masks/mask_rows.h"

#include <algorithm>
#include <numeric>

#include "core/support/text.h"
#include "reference/visibility.h"

namespace attnlab::conformance {
namespace {

struct KeyRun {
  int64_t begin, end;
};

std::vector<KeyRun> runs_of(const std::vector<bool>& flags) {
  std::vector<KeyRun> runs;
  for (int64_t key = 0; key < std::ssize(flags); ++key) {
    if (!flags[key]) continue;
    if (runs.empty() || runs.back().end != key) runs.push_back({key, key});
    ++runs.back().end;
  }
  return runs;
}

std::string format_runs(const MaskRow& row) {
  constexpr size_t most = 6;
  const std::vector<KeyRun> runs = runs_of(row.sees);
  std::vector<std::string> parts;
  for (const auto [begin, end] : std::span(runs).first(std::min(most, runs.size()))) {
    parts.push_back(end - begin == 1 ? std::to_string(begin)
                                     : fmt::format("{}..{}", begin, end - 1));
  }
  if (runs.size() > most) parts.emplace_back("and more");
  return join(parts, ", ");
}

/// The keys to draw: all of them if they fit, else those near an edge of any row, else those near
/// `focus`.
class Columns {
 public:
  Columns(std::span<const MaskRow> rows, int64_t most, int64_t focus) {
    const int64_t keys = std::ssize(rows[0].sees);
    std::vector<bool> shown(keys, keys <= most);
    const auto show = [&](int64_t middle, int64_t reach) {
      std::fill(shown.begin() + std::max<int64_t>(middle - reach, 0),
                shown.begin() + std::min(middle + reach, keys), true);
    };
    for (const MaskRow& row : rows) {
      for (const auto [begin, end] : runs_of(row.sees)) show(begin, 3), show(end, 3);
    }
    if (const int64_t count = std::count(shown.begin(), shown.end(), true);
        count == 0 || count > most) {
      shown.assign(keys, false);
      show(focus, most / 2);
    }
    runs_ = runs_of(shown);
  }

  /// The first key of each stretch.
  std::string heading() const {
    return line([](const KeyRun& run) { return std::to_string(run.begin); }, "   ");
  }

  template <class Glyph>
  std::string glyphs(const Glyph& glyph) const {
    const auto stretch = [&](const KeyRun& run) {
      std::string text;
      for (int64_t key = run.begin; key < run.end; ++key) text += glyph(key);
      return text;
    };
    return line(stretch, " ~ ");
  }

 private:
  template <class Text>
  std::string line(const Text& text_of, const char* gap) const {
    std::vector<std::string> parts;
    for (const KeyRun& run : runs_) {
      const size_t width = std::max<size_t>(run.end - run.begin, std::to_string(run.begin).size());
      parts.push_back(fmt::format("{:{}}", text_of(run), &run == &runs_.back() ? 1 : width));
    }
    return join(parts, gap);
  }

  std::vector<KeyRun> runs_;
};

std::string row_label(const MaskRow& row) { return fmt::format("query {}", row.position); }

size_t first_difference(const MaskPair& pair) {
  return std::ranges::mismatch(pair.expected, pair.actual).in1 - pair.expected.begin();
}

}  // namespace

MaskRow mask_row(const Spec& spec, int64_t position, int64_t kv_len) {
  MaskRow row{position, std::vector<bool>(kv_len)};
  for (int64_t key = 0; key < kv_len; ++key) row.sees[key] = is_visible(spec, position, key);
  return row;
}

std::string format_keys(const MaskRow& row) {
  const int64_t count = std::count(row.sees.begin(), row.sees.end(), true);
  return count == 0 ? "no key" : (count == 1 ? "key " : "keys ") + format_runs(row);
}

std::string draw_mask(std::span<const MaskRow> rows) {
  const int64_t last = std::clamp<int64_t>(rows.back().position, 0, std::ssize(rows[0].sees));
  const Columns columns(rows, 80, last);
  Table table{{"key", columns.heading()}};
  for (const MaskRow& row : rows) {
    if (&row != rows.data() && row.position != (&row - 1)->position + 1) table.push_back({"~"});
    table.push_back({row_label(row),
                     columns.glyphs([&](int64_t key) { return row.sees[key] ? '#' : '.'; }),
                     format_keys(row)});
  }
  return format_table(table);
}

std::string MaskPair::describe() const {
  const size_t row = first_difference(*this);
  return fmt::format("{} sees {}, but should see {}", row_label(expected[row]),
                     format_keys(actual[row]), format_keys(expected[row]));
}

std::string MaskPair::draw() const {
  std::vector<MaskRow> both = expected;
  both.insert(both.end(), actual.begin(), actual.end());
  const std::vector<bool>& right = expected[first_difference(*this)].sees;
  const std::vector<bool>& seen = actual[first_difference(*this)].sees;
  const Columns columns(
      both, 36, std::mismatch(right.begin(), right.end(), seen.begin()).first - right.begin());

  Table table{{"", "expected", "actual (+ extra, - missing)"},
              {"key", columns.heading(), columns.heading()}};
  for (size_t row = 0; row < expected.size(); ++row) {
    const auto glyphs = [&](const MaskRow& shown) {
      return columns.glyphs([&](int64_t key) {
        return (expected[row].sees[key] ? "-#" : ".+")[shown.sees[key] ? 1 : 0];
      });
    };
    table.push_back({row_label(expected[row]), glyphs(expected[row]), glyphs(actual[row])});
  }
  return format_table(table);
}

std::vector<int64_t> rows_to_draw(int64_t row, int64_t count) {
  std::vector<int64_t> rows(std::min<int64_t>(count, 8));
  std::iota(rows.begin(), rows.end(), std::clamp<int64_t>(row - 3, 0, count - std::ssize(rows)));
  return rows;
}

}  // namespace attnlab::conformance

// Lists, trees and spans, as awkward as a caller may make them.
#include <algorithm>

#include "check/suite/trial.h"
#include "core/attention/drawn_terms.h"
#include "core/support/integer.h"

namespace attnlab::conformance {
namespace {

using Padding = ListStyle::Padding;

/// What one query may list.
struct Choices {
  VisibleEntries visible;
  int64_t all = 0;  ///< the entries that are in range
};

class ListWriter {
 public:
  /// With a `shift`, its lists are empty at other turns than those of a writer without one.
  ListWriter(const Trial& trial, int64_t stream, int64_t shift)
      : trial_(trial), random_{trial.seed, stream}, shift_(shift) {}

  /// [choices.size(), heads, width]
  Tensor write(std::span<const Choices> choices, Extent extent) {
    for (const Choices& each : choices) {
      if (trial_.lists.padding == Padding::none)
        extent.width = std::clamp<int64_t>(each.visible.size(), 1, extent.width);
    }
    Tensor lists(DType::i32, {std::ssize(choices), extent.heads, extent.width});
    for (int64_t token = 0; token < std::ssize(choices); ++token) {
      for (int64_t head = 0; head < extent.heads; ++head) {
        write_list(choices[token], token * extent.heads + head,
                   lists.row_as<int32_t>(token).subspan(head * extent.width, extent.width));
      }
    }
    return lists;
  }

 private:
  /// A first list is never empty by turn, since it may be the only one.
  Padding padding_of(int64_t list) const {
    constexpr std::array turns{Padding::last, Padding::first,  Padding::last, Padding::inside,
                               Padding::last, Padding::inside, Padding::alone};
    const Padding asked = trial_.lists.padding;
    if (asked == Padding::alone) return (list + shift_) % 2 == 0 ? asked : Padding::last;
    if (asked != Padding::by_row) return asked;
    const Padding next = turns.at((list + shift_ + trial_.seed) % turns.size());
    return list == 0 && next == Padding::alone ? Padding::first : next;
  }

  void write_list(const Choices& choices, int64_t list, std::span<int32_t> slots) {
    const Padding padding = padding_of(list);
    const int64_t width = std::ssize(slots);
    std::ranges::fill(slots, -1);
    if (padding == Padding::alone) return;
    const bool is_sparse = padding == Padding::first || padding == Padding::inside;
    const std::vector<int32_t> entries = choose(choices, is_sparse ? ceil_div(width, 4) : width);
    const int64_t count = std::ssize(entries);
    for (int64_t index = 0; index < count; ++index) {
      // Inside, there is one long gap and then many short ones.
      const int64_t slot = padding == Padding::first ? width - count + index
                           : padding == Padding::inside && 2 * index >= count
                               ? width - 2 * (count - index) + 1
                               : index;
      slots[slot] = entries[index];
    }
  }

  /// Two lists in three leave out a quarter of the keys, however much room they have.
  std::vector<int32_t> choose(const Choices& choices, int64_t room) {
    const VisibleEntries& visible = choices.visible;
    std::vector<int32_t> hidden;
    if (trial_.lists.past_rules && trial_.lists.padding != Padding::none && room > 2) {
      for (const int64_t entry : {visible.recent().end, visible.recent().begin - 1}) {
        if (Span{0, choices.all}.contains(entry) && !visible.contains(entry) &&
            std::ranges::count(hidden, entry) == 0)
          hidden.push_back(static_cast<int32_t>(entry));
      }
    }
    const bool lists_all = trial_.lists.padding == Padding::none || random_.below(3) == 0;
    const int64_t wanted =
        lists_all ? visible.size()
                  : std::max(3 * visible.size() / 4, std::min<int64_t>(visible.size(), 1));
    std::vector<int32_t> entries(std::min(wanted, room - std::ssize(hidden)));
    visible.draw(random_, entries);
    // The query's own key lies in the last page, which a kernel often treats apart.
    if (!entries.empty() && !visible.recent().empty() && random_.below(2) == 0)
      entries.back() = static_cast<int32_t>(visible.recent().end - 1);
    entries.insert(entries.end(), hidden.begin(), hidden.end());
    std::ranges::sort(entries);
    if (trial_.lists.shuffled) random_.shuffle(std::span(entries));
    return entries;
  }

  const Trial& trial_;
  Random random_;
  int64_t shift_;
};

/// Parents come before their children, as engines have them. There are several roots.
Tensor make_parents(const Trial& trial, int64_t breadth) {
  Random random{trial.seed, 7};
  std::vector<double> parents;
  for (const Lengths& lengths : trial.sequences) {
    for (int64_t node = 0; node < lengths.q_len; ++node) {
      // The second draft is a root too, so that no later one is as deep as its row.
      const bool is_root = node < 2 || random.below(16) == 0;
      parents.push_back(
          static_cast<double>(is_root ? -1 : node - 1 - random.below(std::min(node, breadth + 1))));
    }
  }
  return {DType::i32, {std::ssize(parents), 1, 1}, parents};
}

/// One at the start, one across the first query, and more among the others. Some touch.
std::vector<Span> make_spans(const Lengths& lengths, int64_t size, Random& random) {
  constexpr size_t most = 20;
  std::vector<Span> spans;
  int64_t begin =
      std::max<int64_t>(0, lengths.q_offset - random.below(std::max<int64_t>(size - 1, 1)));
  if (begin > size) spans.push_back({1, 1 + size});
  while (begin < lengths.kv_len && spans.size() < most) {
    const int64_t length = spans.size() < 2 ? size : 1 + random.below(size);
    spans.push_back({begin, std::min(begin + length, lengths.kv_len)});
    begin +=
        length + (random.below(3) == 0 ? 0 : 1 + random.below(std::max(size, lengths.q_len / 16)));
  }
  return spans;
}

/// A sequence with fewer is padded with empty ones.
Tensor make_spans(const Trial& trial, int64_t size) {
  Random random{trial.seed, 8};
  std::vector<std::vector<Span>> all;
  size_t most = 1;
  for (const Lengths& lengths : trial.sequences)
    most = std::max(most, all.emplace_back(make_spans(lengths, size, random)).size());
  if (trial.lists.shuffled) most += trial.seed % 2;
  std::vector<double> ends;
  for (std::vector<Span>& spans : all) {
    spans.resize(most);
    if (trial.lists.shuffled) random.shuffle(std::span(spans));
    for (const Span span : spans)
      ends.insert(ends.end(), {static_cast<double>(span.begin), static_cast<double>(span.end)});
  }
  return {DType::i32, {std::ssize(all), static_cast<int64_t>(most), 2}, ends};
}

}  // namespace

void add_drawn_terms(Case& item, const Trial& trial) {
  const Layer& layer = trial.layer;
  const Drawn& drawn = layer.drawn;
  if (drawn.tree) item.parents = make_parents(trial, *drawn.tree);
  if (drawn.span) item.spans = make_spans(trial, *drawn.span);
  if (!drawn.top_k) item.layer.index_block = 1;
  if (!trial.has_lists()) return;
  std::vector<Choices> own;
  std::vector<Choices> extra;
  for (const auto& [q_len, kv_len, q_offset] : trial.sequences) {
    const int64_t extra_len = drawn_extra_len(layer, kv_len);
    for (int64_t position = q_offset; position < q_offset + q_len; ++position) {
      own.push_back({{layer, kv_len, position}, ceil_div(kv_len, layer.index_block)});
      extra.push_back({VisibleEntries(extra_len), extra_len});
    }
  }
  const QueryExtents extents = drawn_extents(layer, trial.longest_kv_len());
  if (drawn.top_k) item.indices = ListWriter(trial, 5, 0).write(own, extents.indices);
  if (drawn.extra_ratio)
    item.extra_indices =
        ListWriter(trial, 6, drawn.top_k ? trial.seed % 2 : 0).write(extra, extents.extra_indices);
}

bool has_fitting_drawn_terms(const Trial& trial) {
  const Drawn& drawn = trial.layer.drawn;
  const Spec& spec = trial.layer.spec;
  if (!drawn.tree) return !drawn.span || spec.causal;
  const auto has_its_keys = [](const Lengths& lengths) {
    return lengths.q_offset >= 0 && lengths.q_offset + lengths.q_len <= lengths.kv_len;
  };
  return spec.causal && spec.prefix == 0 && !drawn.span &&
         std::ranges::all_of(trial.sequences, has_its_keys);
}

}  // namespace attnlab::conformance

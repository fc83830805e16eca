#include "reference/visibility.h"

#include <algorithm>

namespace attnlab {
namespace {

std::vector<int64_t> sorted_entries(const SequenceData::List& list, int64_t row, int64_t head) {
  if (!list) return {};
  std::vector<int64_t> entries = list(row, head);
  std::erase(entries, -1);
  std::ranges::sort(entries);
  entries.erase(std::unique(entries.begin(), entries.end()), entries.end());
  return entries;
}

}  // namespace

QueryView::QueryView(const Layer& layer, const SequenceData& data, int64_t row, int64_t head)
    : layer_(layer),
      data_(data),
      row_(row),
      head_(head),
      position_(row),
      depths_(data.parents.size(), -1),
      entries_(sorted_entries(data.list, row, head)),
      extra_entries_(sorted_entries(data.extra_list, row, head)) {
  if (!data.parents.empty()) {
    std::vector<int64_t> path;
    for (int64_t draft = row - data.first_draft; draft >= 0; draft = data.parents[draft])
      path.push_back(draft);
    std::ranges::reverse(path);
    for (int64_t depth = 0; depth < std::ssize(path); ++depth) depths_[path[depth]] = depth;
    position_ = data.first_draft + std::ssize(path) - 1;
  }
  for (const Span span : data.spans) {
    if (span.contains(position_)) span_ = span;
  }
}

bool QueryView::is_listed(int64_t key) const {
  return key >= data_.kv_len ? std::ranges::binary_search(extra_entries_, key - data_.kv_len)
                             : std::ranges::binary_search(entries_, key / layer_.index_block);
}

std::vector<int64_t> QueryView::keys() const {
  std::vector<int64_t> seen;
  const auto look_at = [&](int64_t begin, int64_t end) {
    for (int64_t key = begin; key < std::min(end, data_.kv_len); ++key) {
      if (bias(key) != hidden) seen.push_back(key);
    }
  };
  if (!data_.list) look_at(0, data_.kv_len);
  for (const int64_t entry : entries_)
    look_at(entry * layer_.index_block, (entry + 1) * layer_.index_block);
  for (const int64_t entry : extra_entries_) seen.push_back(data_.kv_len + entry);
  return seen;
}

}  // namespace attnlab

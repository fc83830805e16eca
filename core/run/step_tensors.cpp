#include "core/run/step_tensors.h"

#include <algorithm>
#include <unordered_set>

#include "core/run/key_lister.h"
#include "core/support/integer.h"

namespace attnlab {
namespace {

Tensor gather_rows(const QueryTerm& row, const Problem& problem, std::span<const Work> step,
                   const TokenSource& tokens) {
  const Extent extent = problem.extents.*row.extent;
  const bool by_request = row.form == TermForm::ranges;
  Tensor tensor(row.dtype, {by_request ? std::ssize(step) : problem.query_tokens(), extent.heads,
                            extent.width});
  int64_t next = 0;
  for (const Work& work : step) {
    for (int64_t index = 0; index < (by_request ? 1 : work.q_len); ++index) {
      std::copy_n(tokens.term_row(row, extent, work.request, work.q_offset + index),
                  tensor.row_bytes(), tensor.row(next++));
    }
  }
  return tensor;
}

Span tokens_of(const Sequence& sequence) {
  return {sequence.q_begin, sequence.q_begin + sequence.q_len};
}

}  // namespace

StepTensors::StepTensors(const Problem& problem, std::span<const Work> work,
                         const TokenSource& tokens)
    : problem_(problem) {
  for (const QueryTerm& row : query_terms()) {
    if ((problem.extents.*row.extent).heads == 0) continue;
    const Tensor& tensor = tensors_[&row] = gather_rows(row, problem, work, tokens);
    row.buffer.set(buffers_, tensor.row(0));
  }
  if (problem.extents.picks_keys()) cut_back();
}

void StepTensors::cut_back() {
  const auto lists = tensors_.find(&query_term("indices"));
  const auto spans = tensors_.find(&query_term("spans"));
  for (int64_t index = 0; index < std::ssize(problem_.sequences); ++index) {
    const Sequence& sequence = problem_.sequences[index];
    if (spans != tensors_.end()) {
      for (int32_t& end : spans->second.row_as<int32_t>(index))
        end = static_cast<int32_t>(std::min<int64_t>(end, sequence.kv_len));
    }
    if (lists == tensors_.end()) continue;
    const int64_t entries = ceil_div(sequence.kv_len, problem_.layer.index_block);
    for (auto [token, end] = tokens_of(sequence); token < end; ++token) {
      std::ranges::replace_if(
          lists->second.row_as<int32_t>(token), [&](int32_t entry) { return entry >= entries; },
          -1);
    }
  }
}

std::span<const std::byte> StepTensors::bytes_of(const QueryTerm& row) const {
  return tensors_.contains(&row) ? tensors_.at(&row).bytes() : std::span<const std::byte>();
}

std::vector<int32_t> StepTensors::slots_of(const QueryTerm& row,
                                           std::span<const int32_t> page_table) const {
  const Tensor& lists = tensors_.at(&row);
  const bool is_extra = row.field == &Case::extra_indices;
  const int64_t page_size = problem_.pages.page_size;
  const int64_t width = std::ssize(page_table) / std::ssize(problem_.sequences);
  std::vector<int32_t> slots;
  slots.reserve(lists.elements());
  for (int64_t index = 0; index < std::ssize(problem_.sequences); ++index) {
    for (auto [token, end] = tokens_of(problem_.sequences[index]); token < end; ++token) {
      const KeyLister lister(problem_, buffers_, index, token);
      for (const int64_t key : lists.row_as<int32_t>(token)) {
        const bool is_seen = key >= 0 && (is_extra || lister.distance_to(key));
        const int64_t slot =
            is_seen ? page_table[index * width + key / page_size] * page_size + key % page_size
                    : -1;
        if (slot > INT32_MAX) throw Unsupported("slot {} of a listed key overflows int32", slot);
        slots.push_back(static_cast<int32_t>(slot));
      }
    }
  }
  return slots;
}

SeenKeys StepTensors::count_seen_keys() const {
  const Layer& layer = problem_.layer;
  const int64_t lists =
      std::max<int64_t>({problem_.extents.indices.heads, problem_.extents.extra_indices.heads, 1});
  const int64_t caches = std::min(lists, layer.kv_heads);
  SeenKeys seen;
  for (int64_t index = 0; index < std::ssize(problem_.sequences); ++index) {
    const Sequence& sequence = problem_.sequences[index];
    std::vector<ListedKey> keys(most_listed_keys(problem_, sequence));
    std::unordered_set<int64_t> distinct;
    for (auto [token, end] = tokens_of(sequence); token < end; ++token) {
      const KeyLister lister(problem_, buffers_, index, token);
      for (int64_t list = 0; list < lists; ++list) {
        const int64_t head = list * layer.q_heads / lists;
        const std::span listed(keys.data(),
                               lister.list_extra(head, lister.list_own(head, keys.data())));
        seen.pairs += static_cast<double>(listed.size()) / static_cast<double>(lists);
        for (const ListedKey& each : listed)
          distinct.insert((each.is_extra ? -1 - each.key : each.key) * caches +
                          list * caches / lists);
      }
    }
    seen.distinct += static_cast<double>(distinct.size()) / static_cast<double>(caches);
  }
  return seen;
}

}  // namespace attnlab

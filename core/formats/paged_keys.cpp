#include "core/formats/paged_keys.h"

#include <algorithm>
#include <cmath>

#include "core/attention/visible_keys.h"
#include "core/formats/safetensors.h"
#include "core/support/integer.h"

namespace attnlab {
namespace {

constexpr double freed_page = -1;

Tensor dense_keys(const Tensor& cache, const Tensor& table, const std::vector<Lengths>& sequences) {
  const int64_t pages = cache.shape()[0];
  const int64_t page_size = cache.shape()[1];
  const int64_t width = table.shape()[1];
  int64_t keys = 0;
  for (const Lengths& lengths : sequences) {
    if (lengths.kv_len > checked_product({width, page_size})) {
      throw BadInput("kv_lens holds {}, but a row of page_table has only {} pages of {} tokens",
                     lengths.kv_len, width, page_size);
    }
    keys = checked_sum({keys, lengths.kv_len});
  }
  const Shape shape{keys, cache.shape()[2], cache.shape()[3]};
  require_range("the size in bytes of the paged keys", bytes_of(cache.dtype(), shape), 0,
                max_tensor_file_bytes);

  Tensor dense(cache.dtype(), shape);
  const std::vector<double> ids = table.values();
  int64_t key = 0;
  for (int64_t row = 0; row < std::ssize(sequences); ++row) {
    for (int64_t entry = 0; entry * page_size < sequences[row].kv_len; ++entry) {
      const double id = ids[row * width + entry];
      if (id < freed_page || id >= static_cast<double>(pages)) {
        throw BadInput("page_table[{}, {}] is page {}, out of range for a cache of {} pages", row,
                       entry, id, pages);
      }
      const int64_t count = std::min(page_size, sequences[row].kv_len - entry * page_size);
      if (id != freed_page)
        std::copy_n(cache.row(static_cast<int64_t>(id)), count * dense.row_bytes(), dense.row(key));
      key += count;
    }
  }
  return dense;
}

/// Whether the lists, the mask and the bias leave a key visible in any head of a row of q.
bool tensors_show(const Case& item, int64_t token, int64_t key) {
  const auto element = [&](const Tensor& tensor, int64_t head) {
    const int64_t index = head % tensor.shape()[1] * tensor.shape()[2] + key;
    double value = 0;
    widen(tensor.dtype(), tensor.row(token) + index * size_of(tensor.dtype()), {&value, 1});
    return value;
  };
  if (item.indices &&
      std::ranges::count(item.indices->row_as<int32_t>(token), key / item.layer.index_block) == 0)
    return false;
  for (int64_t head = 0; head < item.layer.q_heads; ++head) {
    if (item.mask && element(*item.mask, head) == 0) continue;
    if (!item.bias || element(*item.bias, head) != -HUGE_VAL) return true;
  }
  return false;
}

}  // namespace

FreedPages gather_pages(const Tensor& k_cache, const Tensor& v_cache, const Tensor& table,
                        Case& item) {
  const int64_t page_size = k_cache.shape()[1];
  if (v_cache.shape()[1] != page_size) {
    throw BadInput("k_cache has pages of {} tokens, but v_cache of {}", page_size,
                   v_cache.shape()[1]);
  }
  if (table.shape()[0] != std::ssize(item.sequences)) {
    throw BadInput("page_table has {} rows for {} sequences", table.shape()[0],
                   item.sequences.size());
  }
  item.k = dense_keys(k_cache, table, item.sequences);
  item.v = dense_keys(v_cache, table, item.sequences);

  FreedPages freed{page_size};
  for (int64_t row = 0; row < table.shape()[0]; ++row) {
    const std::vector<double> ids = table.rows(row, 1).values();
    std::vector<int64_t>& entries = freed.entries.emplace_back();
    for (int64_t entry = 0; entry * page_size < item.sequences[row].kv_len; ++entry) {
      if (ids[entry] == freed_page) entries.push_back(entry);
    }
  }
  return freed;
}

void require_unseen(const FreedPages& freed, const Case& item) {
  const CaseTokens tokens(item);
  const int64_t size = freed.page_size;
  const auto require_none_in = [&](Span seen, RequestId row, int64_t position) {
    const std::vector<int64_t>& entries = freed.entries[row];
    for (auto entry = std::ranges::lower_bound(entries, seen.begin / size);
         entry != entries.end() && *entry * size < seen.end; ++entry) {
      const Span keys = intersect(seen, {*entry * size, (*entry + 1) * size});
      for (int64_t key = keys.begin; key < keys.end; ++key) {
        if (!tensors_show(item, tokens.token(row, position), key)) continue;
        throw BadInput(
            "page_table[{}, {}] is -1, but query {} sees key {} in that page: is an option such as "
            "--window missing, or was the page freed too early?",
            row, *entry, position, key);
      }
    }
  };
  for (RequestId row = 0; row < std::ssize(freed.entries); ++row) {
    if (freed.entries[row].empty()) continue;
    const auto [q_len, kv_len, q_offset] = item.sequences[row];
    for (int64_t position = q_offset; position < q_offset + q_len; ++position) {
      for (const Segment segment : segments)
        require_none_in(visible_keys(item.layer.spec, kv_len, position, segment), row, position);
    }
  }
}

}  // namespace attnlab

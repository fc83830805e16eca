#include "core/attention/key_choices.h"

#include <algorithm>
#include <functional>

#include "core/support/integer.h"
#include "core/support/span.h"

namespace attnlab {
namespace {

/// `limit_of(request)` is the number of things that an entry may name.
void validate_lists(const char* name, const Case& item, const Tensor& lists, const char* things,
                    const std::function<int64_t(RequestId)>& limit_of) {
  const int64_t slots = lists.shape()[2];
  std::vector<int64_t> last_listed_by;
  int64_t token = 0;
  int64_t list = 0;
  for (RequestId request = 0; request < std::ssize(item.sequences); ++request) {
    const int64_t limit = limit_of(request);
    last_listed_by.resize(std::max<size_t>(limit, last_listed_by.size()));
    for (const int64_t end = token + item.sequences[request].q_len; token < end; ++token) {
      for (int64_t head = 0; head < lists.shape()[1]; ++head) {
        ++list;
        for (const int64_t entry : lists.row_as<int32_t>(token).subspan(head * slots, slots)) {
          if (entry < -1 || entry >= limit) {
            throw BadInput(
                "{}[{}, {}] holds {}, which is out of range: its sequence has {} {}, and -1 pads",
                name, token, head, entry, limit, things);
          }
          if (entry >= 0 && std::exchange(last_listed_by[entry], list) == list) {
            throw BadInput("{}[{}, {}] holds {} twice: entries are not to be repeated", name, token,
                           head, entry);
          }
        }
      }
    }
  }
}

/// `first` is the place of these parents in the whole tensor.
void require_tree(std::span<const int32_t> parents, int64_t first) {
  const int64_t count = std::ssize(parents);
  for (int64_t node = 0; node < count; ++node) {
    if (parents[node] >= -1 && parents[node] < count) continue;
    throw BadInput(
        "parents[{}] is {}, which is out of range: it counts among its sequence's {} queries, and "
        "-1 marks a root",
        first + node, parents[node], count);
  }
  std::vector<int64_t> reached_from(count, -1);
  for (int64_t start = 0; start < count; ++start) {
    int64_t node = start;
    for (; node >= 0 && reached_from[node] < 0; node = parents[node]) reached_from[node] = start;
    if (node >= 0 && reached_from[node] == start)
      throw BadInput("parents has a cycle: token {} is its own ancestor", first + node);
  }
}

}  // namespace

void validate_indices(const Case& item, const Tensor& indices) {
  const int64_t block = item.layer.index_block;
  validate_lists(
      "indices", item, indices, block == 1 ? "keys" : "blocks of keys",
      [&](RequestId request) { return ceil_div(item.sequences[request].kv_len, block); });
}

void validate_extra_indices(const Case& item, const Tensor& indices) {
  validate_lists("extra_indices", item, indices, "extra keys",
                 [&](RequestId request) { return item.extra_lens[request]; });
}

void validate_parents(const Case& item, const Tensor& parents) {
  int64_t first = 0;
  for (const auto& [q_len, kv_len, q_offset] : item.sequences) {
    if (q_len == 0) continue;
    if (q_offset < 0 || q_offset + q_len > kv_len) {
      throw BadInput("parents needs a key for each draft token, but queries {}..{} meet {} keys",
                     q_offset, q_offset + q_len - 1, kv_len);
    }
    require_tree({parents.row_as<int32_t>(first).data(), static_cast<size_t>(q_len)}, first);
    first += q_len;
  }
}

void validate_spans(const Case& item, const Tensor& spans) {
  if (!item.layer.spec.causal) throw BadInput("spans need a causal mask");
  for (RequestId request = 0; request < std::ssize(item.sequences); ++request) {
    const std::span<const int32_t> ends = spans.row_as<int32_t>(request);
    const int64_t keys = item.sequences[request].kv_len;
    std::vector<Span> ranges;
    for (size_t at = 0; at < ends.size(); at += 2) {
      const Span range{ends[at], ends[at + 1]};
      if (range.begin == range.end) continue;
      if (range.begin < 0 || range.empty() || range.end > keys) {
        throw BadInput(
            "spans holds [{}, {}], which is out of range: each is a first key and an end past its "
            "last, and sequence {} has {} keys",
            range.begin, range.end, request, keys);
      }
      ranges.push_back(range);
    }
    std::ranges::sort(ranges, {}, &Span::begin);
    const auto overlap = std::ranges::adjacent_find(
        ranges, [](Span earlier, Span later) { return later.begin < earlier.end; });
    if (overlap != ranges.end())
      throw BadInput("two spans of sequence {} overlap at key {}", request, overlap[1].begin);
  }
}

}  // namespace attnlab

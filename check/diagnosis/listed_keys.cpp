// Names the key by which a result departs from its query's lists.
#include <algorithm>
#include <cmath>

#include "check/diagnosis/diagnosis.h"
#include "check/diagnosis/reading.h"
#include "reference/visibility.h"

namespace attnlab::conformance {
namespace {

/// One query of a case, in one head.
struct Query {
  Query(const Case& item, int64_t token, int64_t query_head)
      : place(place_of(item, token)),
        head(query_head),
        tokens(item),
        data(sequence_data(item.layer, tokens, place.request,
                           item.sequences[place.request].kv_len)) {}

  QueryPlace place;
  int64_t head;
  CaseTokens tokens;
  SequenceData data;
};

/// Empty if no list has a say in that key.
std::string describe_key(const Layer& layer, const Query& query, int64_t position, int64_t key,
                         bool was_read) {
  const SequenceData& data = query.data;
  const bool is_extra = key >= data.kv_len;
  if (!is_extra && !data.list) return "";
  const bool is_listed = QueryView(layer, data, position, query.head).is_listed(key);
  return fmt::format("{} {} {} of query {}{}", is_extra ? "extra key" : "key",
                     is_extra ? key - data.kv_len : key,
                     !was_read   ? "was not read, but is on the list"
                     : is_listed ? "was read, and another rule hides it though it is on the list"
                                 : "was read, but is not on the list",
                     position, layer.q_heads > 1 ? fmt::format(" in head {}", query.head) : "");
}

/// A key that comes or goes moves the output along the line to its value.
int64_t likeliest_key(const Layer& layer, const Query& query, std::span<const double> right,
                      std::span<const double> actual) {
  std::vector<double> value(layer.v_dim);
  std::pair<double, int64_t> best{0, -1};
  for (int64_t key = 0; key < query.data.kv_len + query.data.extra_len; ++key) {
    query.data.value(key, query.head / layer.group(), value);
    double along = 0;
    double length = 0;
    for (int64_t i = 0; i < layer.v_dim; ++i) {
      along += (value[i] - right[i]) * (actual[i] - right[i]);
      length += std::pow(value[i] - right[i], 2);
    }
    if (along * along / length > best.first) best = {along * along / length, key};
  }
  return best.second;
}

}  // namespace

std::string unlisted_or_unread(const Case& item, const Discrepancy& place, const MaskPair& masks) {
  const Query query(item, place.token, place.head);
  for (size_t row = 0; row < masks.expected.size(); ++row) {
    const std::vector<bool>& actual = masks.actual[row].sees;
    const auto differs =
        std::mismatch(actual.begin(), actual.end(), masks.expected[row].sees.begin()).first;
    if (differs != actual.end())
      return describe_key(item.layer, query, masks.expected[row].position, differs - actual.begin(),
                          *differs);
  }
  return "";
}

std::string unlisted_or_unread(const Case& item, const Discrepancy& place, const Reading& right,
                               const Output& output) {
  if (!item.indices && !item.extra_indices) return "";
  const Layer& layer = item.layer;
  const Query query(item, place.token, place.head);
  const std::array token{place.token};
  const Expected expected = expect_rows(item, right, token, Tolerance::lenient);
  const Output row = select_rows(output, token);
  const std::vector<double> actual = row.out.values();
  const auto of_head = [&](const std::vector<double>& heads) {
    return std::span(heads).subspan(place.head * layer.v_dim, layer.v_dim);
  };
  const int64_t key = likeliest_key(layer, query, of_head(expected.out), of_head(actual));
  const bool is_extra = key >= query.data.kv_len;
  if (key < 0 || (!is_extra && (!item.indices || layer.index_block > 1))) return "";

  const bool is_seen =
      QueryView(layer, query.data, query.place.position, place.head).bias(key) != QueryView::hidden;
  const int64_t sharing =
      layer.q_heads / (is_extra ? item.extra_indices : item.indices).value().shape()[1];
  Reading toggled = right;
  toggled.distort = [&](SequenceData& data) {
    SequenceData::List& list = is_extra ? data.extra_list : data.list;
    list = [&, read = list, entry = is_extra ? key - data.kv_len : key](int64_t position,
                                                                        int64_t head) {
      std::vector<int64_t> entries = read(position, head);
      if (head / sharing == place.head / sharing && std::erase(entries, entry) == 0)
        entries.push_back(entry);
      return entries;
    };
  };
  if (!predicts(expect_rows(item, toggled, token, Tolerance::lenient), expected, row)) return "";
  return describe_key(layer, query, query.place.position, key, !is_seen);
}

}  // namespace attnlab::conformance

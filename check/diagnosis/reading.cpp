#include "check/diagnosis/reading.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "check/suite/probe.h"

namespace attnlab::conformance {
namespace {

/// Moves the queries, and leaves their data with them.
void shift_queries(SequenceData& data, int64_t back) {
  data.query = [read = data.query, back](int64_t position, int64_t head, std::span<double> vector) {
    read(position + back, head, vector);
  };
  for (SequenceData::List* list : {&data.list, &data.extra_list}) {
    if (*list)
      *list = [read = *list, back](int64_t position, int64_t head) {
        return read(position + back, head);
      };
  }
  data.first_draft -= back;
  if (!data.bias) return;
  data.bias = [read = data.bias, back](int64_t position, int64_t head, int64_t key) {
    return read(position + back, head, key);
  };
}

}  // namespace

Reading right_reading(const Case& item, const Conventions& conventions) {
  return {.layer = item.layer, .conventions = conventions, .probe_mark = probe_mark_of(item)};
}

QueryPlace place_of(const Case& item, int64_t token) {
  RequestId request = 0;
  for (; token >= item.sequences[request].q_len; ++request) token -= item.sequences[request].q_len;
  return {request, token, item.sequences[request].q_offset + token};
}

Expected expect_sequence(const Reading& reading, const SequenceData& data,
                         std::span<const int64_t> positions, Tolerance tolerance) {
  const Conventions& conventions = reading.conventions;
  const Allowance allowance{tolerance, conventions.precision};
  Expected expected = expect(reading.layer, data, positions, allowance);
  if (reading.probe_mark && tolerance != Tolerance::none)
    tighten_for_probe(expected, reading.layer, data, positions, *reading.probe_mark,
                      conventions.precision);
  if (!conventions.lse_has_sink && !reading.layer.sink_logits.empty()) {
    Layer without_sink = reading.layer;
    without_sink.sink_logits.clear();
    Expected keys_alone = expect(without_sink, data, positions, allowance);
    expected.lse = std::move(keys_alone.lse);
    expected.lse_bound = std::move(keys_alone.lse_bound);
  }
  return in_own_form(std::move(expected), conventions);
}

Expected expect_rows(const Case& item, const Reading& reading, std::span<const int64_t> tokens,
                     Tolerance tolerance) {
  const CaseTokens source(item);
  const Layer stored_as = reading.is_unconverted ? without_conversion(item.layer) : item.layer;
  Expected whole{.q_heads = item.layer.q_heads, .v_dim = item.layer.v_dim};
  auto token = tokens.begin();
  int64_t first_token = 0;
  for (RequestId request = 0; request < std::ssize(item.sequences); ++request) {
    const Lengths& lengths = item.sequences[request];
    std::vector<int64_t> positions;
    for (; token != tokens.end() && *token < first_token + lengths.q_len; ++token) {
      positions.push_back(reading.first_position(lengths) + *token - first_token);
    }
    first_token += lengths.q_len;
    if (positions.empty()) continue;

    SequenceData data = sequence_data(stored_as, source, request, lengths.kv_len);
    if (reading.top_left) shift_queries(data, lengths.q_offset);
    if (reading.distort) reading.distort(data);
    whole.append(expect_sequence(reading, data, positions, tolerance));
  }
  return whole;
}

Output select_rows(const Output& output, std::span<const int64_t> tokens) {
  return {output.out.select(tokens), output.lse.select(tokens)};
}

std::set<int64_t> even_spread(int64_t count, int64_t tokens) {
  std::set<int64_t> rows;
  for (int64_t i = 0; i < count; ++i) rows.insert(tokens - 1 - i * tokens / count);
  return rows;
}

std::vector<int64_t> sample_rows(const Case& item, int64_t wanted) {
  const int64_t scores_per_row = item.layer.q_heads * std::max<int64_t>(item.longest_kv_len(), 1);
  const int64_t most = std::clamp<int64_t>((1 << 22) / scores_per_row, 4, 64);
  const int64_t tokens = item.q.shape()[0];
  if (tokens == 0) return {};
  std::set<int64_t> rows = even_spread(most, tokens);
  rows.insert(wanted);
  return {rows.begin(), rows.end()};
}

Judgement judge(const Case& item, const Output& output, const Reading& reading,
                std::span<const int64_t> tokens) {
  const auto expect_with = [&](Tolerance tolerance) {
    return expect_rows(item, reading, tokens, tolerance);
  };
  const bool whole = std::ssize(tokens) == item.q.shape()[0];
  Judgement judgement =
      whole ? judge(expect_with, output) : judge(expect_with, select_rows(output, tokens));
  if (judgement.worst) {
    judgement.worst->token = tokens[judgement.worst->token];
    const QueryPlace place = place_of(item, judgement.worst->token);
    const std::string request =
        item.sequences.size() > 1 ? fmt::format("request {}, ", place.request) : "";
    judgement.message = fmt::format("{}query {}: {}", request, place.position, judgement.message);
  }
  return judgement;
}

Judgement judge(const Case& item, const Output& output, const Reading& reading) {
  std::vector<int64_t> tokens(item.q.shape()[0]);
  std::iota(tokens.begin(), tokens.end(), 0);
  return judge(item, output, reading, tokens);
}

bool predicts(const Expected& misread, const Expected& right, const Output& rows) {
  const std::vector<double> out = rows.out.values();
  const std::vector<double> lse = rows.lse.values();
  if (!compare(misread, out, lse).within_bound()) return false;
  const auto squared_error = [](const std::vector<double>& actual,
                                const std::vector<double>& expected) {
    double sum = 0;
    for (size_t i = 0; i < actual.size(); ++i)
      sum += actual[i] == expected[i] ? 0 : std::pow(actual[i] - expected[i], 2);
    return std::isnan(sum) ? INFINITY : sum;
  };
  const auto is_explained = [&](const std::vector<double>& actual,
                                std::vector<double> Expected::*field) {
    return 16 * squared_error(actual, misread.*field) < squared_error(actual, right.*field);
  };
  return compare(right, out, {}).within_bound() && !lse.empty() &&
                 !compare(right, out, lse).within_bound()
             ? is_explained(lse, &Expected::lse)
             : is_explained(out, &Expected::out);
}

}  // namespace attnlab::conformance

#include "check/diagnosis/reading.h"

#include <algorithm>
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
  if (!data.bias) return;
  data.bias = [read = data.bias, back](int64_t position, int64_t head, int64_t key) {
    return read(position + back, head, key);
  };
}

}  // namespace

QueryPlace place_of(const Case& item, int64_t token) {
  RequestId request = 0;
  for (; token >= item.sequences[request].q_len; ++request) token -= item.sequences[request].q_len;
  return {request, token, item.sequences[request].q_offset + token};
}

Expected expect_rows(const Case& item, const Reading& reading, std::span<const int64_t> tokens,
                     Tolerance tolerance) {
  const CaseTokens source(item);
  const bool exact = tolerance != Tolerance::none && is_probe(item);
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

    SequenceData data = sequence_data(item.layer, source, request, lengths.kv_len);
    if (reading.top_left) shift_queries(data, lengths.q_offset);
    if (reading.distort) reading.distort(data);
    Expected part = expect(reading.layer, data, positions, tolerance);
    if (exact) tighten_for_probe(part, reading.layer, data, positions);
    whole.append(part);
  }
  for (double& lse : whole.lse) lse *= reading.lse_factor;
  for (double& bound : whole.lse_bound) bound *= reading.lse_factor;
  return whole;
}

Output select_rows(const Output& output, std::span<const int64_t> tokens) {
  return {output.out.select(tokens), output.lse.select(tokens)};
}

std::vector<int64_t> sample_rows(const Case& item, int64_t wanted) {
  const int64_t scores_per_row = item.layer.q_heads * std::max<int64_t>(item.longest_kv_len(), 1);
  const int64_t most = std::clamp<int64_t>((1 << 22) / scores_per_row, 4, 64);
  const int64_t tokens = item.q.shape()[0];
  if (tokens == 0) return {};
  std::set<int64_t> rows{wanted};
  for (int64_t i = 0; i < most; ++i) rows.insert(tokens - 1 - i * tokens / most);
  return {rows.begin(), rows.end()};
}

Judgement judge(const Case& item, const Output& output) {
  std::vector<int64_t> tokens(item.q.shape()[0]);
  std::iota(tokens.begin(), tokens.end(), 0);
  Judgement judgement = judge(
      [&](Tolerance tolerance) {
        return expect_rows(item, {.layer = item.layer}, tokens, tolerance);
      },
      output);
  if (judgement.worst) {
    const QueryPlace place = place_of(item, judgement.worst->token);
    const std::string request =
        item.sequences.size() > 1 ? fmt::format("request {}, ", place.request) : "";
    judgement.message = fmt::format("{}query {}: {}", request, place.position, judgement.message);
  }
  return judgement;
}

}  // namespace attnlab::conformance

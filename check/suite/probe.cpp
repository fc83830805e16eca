#include "check/suite/probe.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/attention/terms.h"
#include "reference/visibility.h"

namespace attnlab::conformance {
namespace {

/// Whether `holds` is true of every row of the tensor.
template <class Predicate>
bool all_rows(const Tensor& tensor, const Predicate& holds) {
  std::vector<double> row(tensor.row_bytes() / size_of(tensor.dtype()));
  for (int64_t index = 0; index < tensor.shape()[0]; ++index) {
    widen(tensor.dtype(), tensor.row(index), row);
    if (!holds(row)) return false;
  }
  return true;
}

/// Queries have only their first channel, in which all the keys agree.
bool has_equal_scores(const Case& item) {
  const size_t dim = item.layer.head_dim;
  const auto first_channel_alone = [&](const std::vector<double>& heads) {
    for (size_t i = 0; i < heads.size(); ++i) {
      if (i % dim != 0 && heads[i] != 0) return false;
    }
    return true;
  };
  std::optional<double> shared;
  const auto first_channel_shared = [&](const std::vector<double>& heads) {
    for (size_t i = 0; i < heads.size(); i += dim) {
      if (heads[i] != shared.value_or(heads[i])) return false;
      shared = heads[i];
    }
    return true;
  };
  return all_rows(item.q, first_channel_alone) && all_rows(item.k, first_channel_shared);
}

/// Whether a term adds anything but 0 or -inf to a score.
bool weighs_keys(const Case& item) {
  const auto only_hide = [](const auto& values) {
    return std::ranges::all_of(values,
                               [](double value) { return value == 0 || value == -INFINITY; });
  };
  return std::ranges::any_of(head_terms(),
                             [&](const HeadTerm& row) {
                               return row.adds_to_scores && !only_hide(item.layer.*row.field);
                             }) ||
         std::ranges::any_of(query_terms(), [&](const QueryTerm& row) {
           const std::optional<Tensor>& tensor = item.*row.field;
           return tensor && !row.only_hides && !all_rows(*tensor, only_hide);
         });
}

double count_keys_seen(const Layer& layer, const SequenceData& data, int64_t position,
                       int64_t head) {
  double keys = 0;
  for (int64_t key = 0; key < data.kv_len; ++key) {
    if (!is_visible(layer.spec, position, key)) continue;
    keys += data.bias && data.bias(position, head, key) == -INFINITY ? 0 : 1;
  }
  return keys;
}

}  // namespace

void Probe::mark(int64_t key, std::span<double> channels) const {
  if (key < begin || key >= end) return;
  const int64_t index = key - begin;
  const auto add = [&](int64_t at, double value) { channels[channel(at)] += value; };
  if (is_one_hot()) return add(index, size);
  const auto mark_cycle = [&](int64_t first_channel, int64_t length) {
    add(first_channel + index % length, index / length % 2 == 0 ? size : -size);
  };
  // Odd lengths, which no tile size is a multiple of.
  const int64_t longer = ((v_dim + 1) / 2 - 1) | 1;
  mark_cycle(0, longer);
  if (longer > 2) mark_cycle(longer, longer - 2);
}

void write_probe(Tensor& v, int64_t first_row, int64_t keys, const Probe& probe) {
  const int64_t heads = v.shape()[1];
  const int64_t head_bytes = v.row_bytes() / heads;
  std::vector<double> channels(probe.v_dim);
  for (int64_t key = 0; key < keys; ++key) {
    std::memset(channels.data(), 0, channels.size() * sizeof(double));
    probe.mark(key, channels);
    std::byte* const row = v.row(first_row + key);
    narrow(v.dtype(), channels, row);
    for (int64_t head = 1; head < heads; ++head)
      std::memcpy(row + head * head_bytes, row, head_bytes);
  }
}

void write_probe(Case& item, RequestId request, const Probe& probe) {
  int64_t first_row = 0;
  for (RequestId earlier = 0; earlier < request; ++earlier) {
    first_row += item.sequences[earlier].kv_len;
  }
  write_probe(item.v, first_row, item.sequences[request].kv_len, probe);
}

std::optional<double> probe_mark_of(const Case& item) {
  for (const double mark : {usual_probe_mark, fp8_probe_mark}) {
    const auto only_marks = [&](const std::vector<double>& heads) {
      return std::ranges::all_of(heads, [&](double v) { return v == 0 || std::abs(v) == mark; });
    };
    if (!item.layer.converts_kv() && all_rows(item.v, only_marks) && has_equal_scores(item) &&
        !weighs_keys(item))
      return mark;
  }
  return std::nullopt;
}

void tighten_for_probe(Expected& expected, const Layer& layer, const SequenceData& data,
                       std::span<const int64_t> positions, double mark,
                       const Precision& precision) {
  const double rounding =
      4 * (std::max(unit_roundoff(layer.dtype), unit_roundoff(DType::f32)) +
           limits_of(precision.products).roundoff + limits_of(precision.weights).roundoff);
  double keys = 0;
  for (int64_t row = 0; row < std::ssize(expected.lse_bound); ++row) {
    const int64_t head = row % layer.q_heads;
    if (head == 0 || data.bias)
      keys = count_keys_seen(layer, data, positions[row / layer.q_heads], head);
    const double weight_of_keys =
        layer.sink_logits.empty() ? 1 : 1 - std::exp(layer.sink_logits[head] - expected.lse[row]);
    // A sink that takes nearly all leaves the marks to underflow, and a narrow sum stops counting.
    const bool exact =
        weight_of_keys > 0.1 && keys * limits_of(precision.accumulator).roundoff < 0.125;
    if (!exact) continue;
    expected.rounding_share[row] = 1;
    for (int64_t i = row * layer.v_dim; i < (row + 1) * layer.v_dim; ++i) {
      const double quarter =
          mark * weight_of_keys / keys / 4 + rounding * std::abs(expected.out[i]);
      expected.out_bound[i] = std::min(expected.out_bound[i], quarter);
    }
  }
}

}  // namespace attnlab::conformance

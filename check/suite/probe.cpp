#include "check/suite/probe.h"

#include <algorithm>
#include <cmath>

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

}  // namespace

void Probe::mark(int64_t key, std::span<double> channels) const {
  if (key < begin || key >= end) return;
  const int64_t index = key - begin;
  if (is_one_hot()) {
    channels[index] += probe_mark;
    return;
  }
  const auto mark_cycle = [&](int64_t first_channel, int64_t length) {
    channels[first_channel + index % length] += index / length % 2 == 0 ? probe_mark : -probe_mark;
  };
  // Odd lengths, which no tile size is a multiple of.
  const int64_t longer = ((v_dim + 1) / 2 - 1) | 1;
  mark_cycle(0, longer);
  if (longer > 2) mark_cycle(longer, longer - 2);
}

void write_probe(Case& item, RequestId request, const Probe& probe) {
  int64_t first_row = 0;
  for (RequestId earlier = 0; earlier < request; ++earlier) {
    first_row += item.sequences[earlier].kv_len;
  }
  const int64_t head_bytes = item.v.row_bytes() / item.layer.kv_heads;
  std::vector<double> channels(probe.v_dim);
  for (int64_t key = 0; key < item.sequences[request].kv_len; ++key) {
    std::ranges::fill(channels, 0);
    probe.mark(key, channels);
    for (int64_t head = 0; head < item.layer.kv_heads; ++head) {
      narrow(item.v.dtype(), channels, item.v.row(first_row + key) + head * head_bytes);
    }
  }
}

bool is_probe(const Case& item) {
  const Layer& layer = item.layer;
  bool weighted = false;
  for (const HeadTerm& row : head_terms()) weighted |= !(layer.*row.field).empty();
  for (const QueryTerm& row : query_terms()) weighted |= item.*row.field && !row.only_hides;
  const auto only_marks = [](const std::vector<double>& heads) {
    return std::ranges::all_of(heads, [](double v) { return v == 0 || std::abs(v) == probe_mark; });
  };
  return !weighted && !layer.converts_kv() && all_rows(item.v, only_marks) &&
         has_equal_scores(item);
}

void tighten_for_probe(Expected& expected, const Layer& layer, const SequenceData& data,
                       std::span<const int64_t> positions) {
  const double rounding = 4 * std::max(unit_roundoff(layer.dtype), unit_roundoff(DType::f32));
  double keys = 0;
  for (int64_t row = 0; row < std::ssize(expected.lse_bound); ++row) {
    const int64_t position = positions[row / layer.q_heads];
    const int64_t head = row % layer.q_heads;
    if (head == 0 || data.bias) {
      keys = 0;
      for (int64_t key = 0; key < data.kv_len; ++key) {
        const bool masked = data.bias && data.bias(position, head, key) == -INFINITY;
        keys += is_visible(layer.spec, position, key) && !masked ? 1 : 0;
      }
    }
    for (int64_t i = row * layer.v_dim; i < (row + 1) * layer.v_dim; ++i) {
      const double exact = probe_mark / keys / 4 + rounding * std::abs(expected.out[i]);
      expected.out_bound[i] = std::min(expected.out_bound[i], exact);
    }
  }
}

}  // namespace attnlab::conformance

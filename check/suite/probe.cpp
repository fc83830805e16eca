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

/// Queries have only their score channel, in which all the keys agree. A scale that a group shares
/// would round that channel differently in each key.
bool has_equal_scores(const Case& item) {
  const size_t dim = item.layer.head_dim;
  const size_t channel = score_channel(item.layer);
  const auto score_channel_alone = [&](const std::vector<double>& heads) {
    for (size_t i = 0; i < heads.size(); ++i) {
      if ((i % dim != channel || item.layer.kv_dtype.grouping) && heads[i] != 0) return false;
    }
    return true;
  };
  std::optional<double> shared;
  const auto score_channel_shared = [&](const std::vector<double>& heads) {
    for (size_t i = channel; i < heads.size(); i += dim) {
      if (heads[i] != shared.value_or(heads[i])) return false;
      shared = heads[i];
    }
    return true;
  };
  return all_rows(item.q, score_channel_alone) && all_rows(item.k, score_channel_shared) &&
         all_rows(item.extra_keys, score_channel_shared);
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
         std::ranges::any_of(key_terms(), [&](const QueryTerm& row) {
           const std::optional<Tensor>& tensor = item.*row.field;
           return tensor && !row.only_hides && !all_rows(*tensor, only_hide);
         });
}

/// Marks `count` rows as the keys from `first_key` on.
void write_marks(Tensor& values, int64_t first_row, int64_t count, int64_t first_key,
                 const Probe& probe) {
  std::vector<double> channels(probe.v_dim);
  for (int64_t index = 0; index < count; ++index) {
    const int64_t heads = values.shape()[1];
    std::memset(channels.data(), 0, channels.size() * sizeof(double));
    probe.mark(first_key + index, channels);
    std::byte* const row = values.row(first_row + index);
    narrow(values.dtype(), channels, row);
    for (int64_t head = 1; head < heads; ++head)
      std::memcpy(row + head * values.row_bytes() / heads, row,
                  probe.v_dim * size_of(values.dtype()));
  }
}

/// Calls visit(request, its number of keys, write) for each sequence, where write(probe) marks its
/// values.
template <class Visit>
void for_each_sequence(Case& item, const Visit& visit) {
  const Side side = item.layer.holder(Side::v);
  int64_t first_own = 0;
  int64_t first_extra = 0;
  for (RequestId request = 0; request < std::ssize(item.sequences); ++request) {
    const int64_t own = item.sequences[request].kv_len;
    const int64_t extra = item.extra_lens.empty() ? 0 : item.extra_lens[request];
    visit(request, own + extra, [&](const Probe& probe) {
      write_marks(item.own(side), first_own, own, 0, probe);
      write_marks(item.extra(side), first_extra, extra, own, probe);
    });
    first_own += own;
    first_extra += extra;
  }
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

void write_probe(Case& item, RequestId request, const Probe& probe) {
  for_each_sequence(item, [&](RequestId each, int64_t, const auto& write) {
    if (each == request) write(probe);
  });
}

void write_probes(Case& item, double mark) {
  for_each_sequence(item, [&](RequestId, int64_t keys, const auto& write) {
    write({0, keys, item.layer.v_dim, mark});
  });
}

bool can_hold_marks(const Layer& layer) {
  const double stored = fp8_probe_mark / layer.tensor_scale(Side::v);
  return !layer.kv_dtype.has_bias() && 1 <= stored && stored <= limits_of(Format::fp8).largest;
}

std::optional<double> probe_mark_of(const Case& item) {
  const Layer& layer = item.layer;
  const Side side = layer.holder(Side::v);
  for (const double mark : {usual_probe_mark, fp8_probe_mark}) {
    const auto only_marks = [&](const std::vector<double>& heads) {
      for (int64_t i = 0; i < std::ssize(heads); ++i) {
        if (i % layer.dim(side) < layer.v_dim && heads[i] != 0 && std::abs(heads[i]) != mark)
          return false;
      }
      return true;
    };
    const bool is_held = !layer.converts_kv() || (mark == fp8_probe_mark && can_hold_marks(layer));
    if (is_held && all_rows(item.own(side), only_marks) && all_rows(item.extra(side), only_marks) &&
        has_equal_scores(item) && !weighs_keys(item))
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
    if (head == 0 || data.bias || data.list || data.extra_list)
      keys = static_cast<double>(
          QueryView(layer, data, positions[row / layer.q_heads], head).keys().size());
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

// Inputs that make each feature matter.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "check/suite/probe.h"
#include "check/suite/score_plan.h"
#include "check/suite/ties.h"
#include "core/attention/drawn_terms.h"
#include "core/support/random.h"

namespace attnlab::conformance {
namespace {

/// Past f16's largest value. A power of two, so that scaling by it rounds nothing.
constexpr double past_f16 = 0x1p17;

/// [rows, heads, dim], with elements from element(index). Each row of a large tensor is a stretch
/// of one pool that starts at a multiple of `step`, so that it is filled at the speed of a copy.
template <class Element>
Tensor generate(DType dtype, const Shape& shape, int64_t step, Random& random, Element element) {
  const int64_t width = shape[1] * shape[2];
  const int64_t starts = std::max<int64_t>((1 << 14) / step, 32);
  std::vector<double> values(std::min(shape[0] * width, starts * step + width));
  for (int64_t index = 0; index < std::ssize(values); ++index) values[index] = element(index);
  if (std::ssize(values) == shape[0] * width) return {dtype, shape, values};

  const Tensor pool(dtype, {std::ssize(values)}, values);
  Tensor tensor(dtype, shape);
  for (int64_t row = 0; row < shape[0]; ++row)
    std::memcpy(tensor.row(row), pool.row(random.below(starts) * step), tensor.row_bytes());
  return tensor;
}

std::span<std::byte> vector_at(Tensor& tensor, int64_t row, int64_t head) {
  const int64_t bytes = tensor.row_bytes() / tensor.shape()[1];
  return {tensor.row(row) + head * bytes, static_cast<size_t>(bytes)};
}

void multiply(std::span<std::byte> elements, DType dtype, double factor) {
  std::vector<double> values(elements.size() / size_of(dtype));
  widen(dtype, elements.data(), values);
  for (double& value : values) value *= factor;
  narrow(dtype, values, elements.data());
}

/// k is this many times larger than usual, and q that much smaller.
double key_factor(const Trial& trial) {
  if (trial.values != Values::huge) return 1;
  return trial.seed / 2 % 2 == 0 ? past_f16 : 1 / past_f16;
}

Tensor make_queries(const Trial& trial, const ScorePlan& plan, int64_t tokens) {
  const Layer& layer = trial.layer;
  const double natural_spread = std::max(std::abs(layer.scale()), 1e-3) * std::sqrt(layer.head_dim);
  const double spread = plan.noise / natural_spread / key_factor(trial);
  Random random{trial.seed, 0};
  Tensor q = generate(layer.dtype, {tokens, layer.q_heads, layer.head_dim}, 1, random,
                      [&](int64_t) { return spread == 0 ? 0 : random.noise() * spread; });
  for (int64_t token = 0; token < tokens; ++token) {
    for (int64_t head = 0; head < layer.q_heads; ++head) {
      const ScorePlan::Boost& boost = plan.boosts[(token + head + trial.seed) % plan.boosts.size()];
      const std::span<std::byte> vector = vector_at(q, token, head);
      if (boost.noise != 1) multiply(vector, layer.dtype, boost.noise);
      const double first = plan.first_channel * boost.offset / key_factor(trial);
      narrow(layer.dtype, {&first, 1}, &vector[score_channel(layer) * size_of(layer.dtype)]);
    }
  }
  return q;
}

Tensor make_keys(const Trial& trial, const ScorePlan& plan) {
  const Layer& layer = trial.layer;
  const double factor = key_factor(trial);
  Random random{trial.seed, 1};
  Tensor k = generate(layer.dtype, {std::ssize(plan.offsets), layer.kv_heads, layer.head_dim}, 1,
                      random, [&](int64_t) { return random.noise() * factor; });
  const double scale = std::copysign(std::max(std::abs(layer.scale()), 1e-3), layer.scale());
  std::vector<double> firsts = plan.offsets;
  for (double& first : firsts) first *= factor / (plan.first_channel * scale);
  const Tensor column(layer.dtype, {std::ssize(firsts)}, firsts);
  const int64_t head_bytes = k.row_bytes() / layer.kv_heads;
  const int64_t offset = score_channel(layer) * size_of(layer.dtype);
  for (int64_t key = 0; key < std::ssize(firsts); ++key) {
    for (int64_t head = 0; head < layer.kv_heads; ++head)
      std::memcpy(k.row(key) + head * head_bytes + offset, column.row(key), column.row_bytes());
  }
  return k;
}

/// fp8 ends at 448.
double mark_size(const Trial& trial) {
  const bool passes_fp8 =
      trial.conventions.precision.products == Format::fp8 || trial.layer.converts_kv();
  return passes_fp8 ? fp8_probe_mark : usual_probe_mark;
}

/// A probe's are 0 until they get their marks.
Tensor make_values(const Trial& trial, const ScorePlan& plan) {
  const Layer& layer = trial.layer;
  const Shape shape{std::ssize(plan.offsets), layer.kv_heads, layer.v_dim};
  if (trial.values == Values::probe) return {layer.dtype, shape};
  Random random{trial.seed, 2};
  const bool steady = trial.values == Values::steady || trial.values == Values::large;
  const double size = trial.values == Values::large  ? 1000
                      : trial.values == Values::huge ? 8 * past_f16
                                                     : 1;
  const std::uint64_t channel_signs = random.bits();
  const int64_t width = layer.kv_heads * layer.v_dim;
  Tensor v = generate(layer.dtype, shape, steady ? width : 1, random, [&](int64_t index) {
    const std::uint64_t sign = steady ? channel_signs >> index % width % 61 : random.bits();
    return (sign % 2 == 0 ? size : -size) * (0.5 + random.uniform());
  });
  for (const int64_t key : plan.sink_keys) std::memset(v.row(key), 0, v.row_bytes());
  return v;
}

/// Calls change(elements, head, group) on each run of channels that may share a scale.
template <class Change>
void for_each_group(Tensor& tensor, const Grouping& grouping, const Change& change) {
  const int64_t dim = tensor.shape()[2];
  const int64_t channels = grouping.group > 0 ? grouping.group : dim;
  const int64_t size = size_of(tensor.dtype());
  for (int64_t row = 0; row < tensor.shape()[0]; ++row) {
    for (int64_t head = 0; head < tensor.shape()[1]; ++head) {
      for (int64_t first = 0; first < dim; first += channels) {
        change(vector_at(tensor, row, head)
                   .subspan(first * size, std::min(channels, dim - first) * size),
               head, first / channels);
      }
    }
  }
}

/// Otherwise all would have about the same scale, and reading another's would not show.
void vary_scales_of_values(Tensor& v, const Trial& trial, const Grouping& grouping) {
  Random random{trial.seed, 9};
  for_each_group(v, grouping, [&](std::span<std::byte> elements, int64_t, int64_t) {
    multiply(elements, v.dtype(), std::exp2(-static_cast<double>(random.below(3))));
  });
}

/// Likewise, by head and group. q makes up for it, so that the scores stay as they were planned.
void vary_scales_of_keys(Case& item, const Trial& trial, const Grouping& grouping) {
  // The last is small enough for an fp8 scale to be subnormal, but takes q past fp8's range.
  constexpr std::array factors{1.0, 0.25, 0.5, 0x1p-5};
  const int64_t count = trial.conventions.precision.products == Format::fp8 ? 3 : 4;
  const auto factor = [&](int64_t kv_head, int64_t group) {
    return factors.at((kv_head + kv_head / count + group + trial.seed) % count);
  };
  const DType dtype = item.layer.dtype;
  const auto shrink = [&](std::span<std::byte> elements, int64_t head, int64_t group) {
    multiply(elements, dtype, factor(head, group));
  };
  for_each_group(item.k, grouping, shrink);
  if (trial.layer.drawn.extra_ratio) for_each_group(item.extra_keys, grouping, shrink);
  for_each_group(item.q, grouping, [&](std::span<std::byte> elements, int64_t head, int64_t group) {
    multiply(elements, dtype, 1 / factor(head / item.layer.group(), group));
  });
}

/// A latent key starts with its value, but keeps its score channel.
void set_keys_and_values(Tensor& k, Tensor& v, const Trial& trial, const ScorePlan& plan) {
  const Layer& layer = trial.layer;
  k = make_keys(trial, plan);
  v = make_values(trial, plan);
  if (const auto& grouping = layer.kv_dtype.grouping) vary_scales_of_values(v, trial, *grouping);
  if (!layer.latent) return;
  const int64_t bytes = std::min(layer.v_dim, score_channel(layer)) * size_of(layer.dtype);
  for (int64_t key = 0; key < k.shape()[0]; ++key) {
    for (int64_t head = 0; head < layer.kv_heads; ++head)
      std::copy_n(vector_at(v, key, head).data(), bytes, vector_at(k, key, head).data());
  }
  v = {};
}

/// They get scores like those of the other keys, so that neither set drowns the other.
void add_extra_keys(Case& item, const Trial& trial) {
  Trial extra = trial;
  extra.seed += 4;  // which keeps key_factor
  extra.layer.spec = {.scale = trial.layer.spec.scale, .softcap = trial.layer.spec.softcap};
  for (Lengths& lengths : extra.sequences) {
    lengths = {0, drawn_extra_len(trial.layer, lengths.kv_len)};
    item.extra_lens.push_back(lengths.kv_len);
  }
  set_keys_and_values(item.extra_keys, item.extra_values, extra, plan_scores(extra));
}

/// Large poison leaves the keys alone: in f16 their scores would overflow before they are masked.
void poison_dead_keys(Case& item, const Trial& trial) {
  const Spec& spec = item.layer.spec;
  const Filler poison = trial.run.cache.filler;
  const bool has_values = !item.layer.latent;
  if (!spec.window || (poison != Filler::nan && (poison != Filler::large || !has_values))) return;
  const auto row_of = [](const Tensor& tensor, double value) {
    const int64_t width = tensor.row_bytes() / size_of(tensor.dtype());
    return Tensor(tensor.dtype(), {width}, std::vector<double>(width, value));
  };
  const double large = std::min(1e4, limits_of(trial.conventions.precision.products).largest);
  const Tensor dead_key = row_of(item.k, NAN);
  const Tensor dead_value = row_of(item.v, poison == Filler::nan ? NAN : large);
  int64_t first_row = 0;
  for (const Lengths& lengths : item.sequences) {
    const int64_t end = std::min(lengths.q_offset - *spec.window + 1, lengths.kv_len);
    for (int64_t key = first_row + spec.sink_tokens; key < first_row + end; ++key) {
      if (poison == Filler::nan) std::memcpy(item.k.row(key), dead_key.row(0), item.k.row_bytes());
      if (has_values) std::memcpy(item.v.row(key), dead_value.row(0), item.v.row_bytes());
    }
    first_row += lengths.kv_len;
  }
}

void add_head_terms(Layer& layer, const Trial& trial, const ScorePlan& plan) {
  for (const HeadTerm& row : head_terms()) {
    if (!trial.has(row.term)) continue;
    const bool usual = row.usual_is_standard && trial.slopes == Slopes::usual;
    for (int64_t head = 0; head < layer.q_heads; ++head) {
      const double lse = plan.lses[head % plan.lses.size()];
      const double value =
          usual ? row.usual(head, layer.q_heads) : row.strong(head, layer.q_heads, lse);
      (layer.*row.field).push_back(trial.zeroes(row) ? 0 : static_cast<float>(value));
    }
  }
}

/// Each hides a quarter of the keys, but never a query's own, so that no row is empty by chance. In
/// a probe it does nothing else.
void add_query_terms(Case& item, const Trial& trial) {
  const int64_t width = item.longest_kv_len();
  Random random{trial.seed, 3};
  for (const QueryTerm& row : key_terms()) {
    if (!trial.has(row.term)) continue;
    const auto draw = [&](bool hides) {
      const bool weighs = !hides && !row.only_hides;
      return weighs && trial.values == Values::probe ? 0
                                                     : row.draw(random, hides, item.layer.dtype);
    };
    const int64_t heads = (trial.per_head & row.term.feature) != 0 ? item.layer.q_heads : 1;
    Tensor tensor = generate(row.dtype, {item.q.shape()[0], heads, width}, 1, random,
                             [&](int64_t) { return draw(random.below(4) == 0); });
    int64_t token = 0;
    for (const Lengths& lengths : item.sequences) {
      for (int64_t own = lengths.q_offset; own < lengths.q_offset + lengths.q_len; ++own, ++token) {
        for (int64_t head = 0; head < heads && 0 <= own && own < width; ++head) {
          const double shown = draw(false);
          narrow(row.dtype, {&shown, 1}, &vector_at(tensor, token, head)[own * size_of(row.dtype)]);
        }
      }
    }
    item.*row.field = std::move(tensor);
  }
}

}  // namespace

bool has_fitting_data(const Trial& trial) {
  const bool passes_fp8 = has_format_within(trial, 448);
  const bool narrow_sums = has_narrow_sums(trial);
  const bool extreme = trial.scores >= Scores::high;
  if (extreme && (passes_fp8 || narrow_sums || trial.adds_to_scores())) return false;
  const bool has_tiny_weights = trial.scores == Scores::sink_key || trial.scores == Scores::rising;
  if (has_tiny_weights && (passes_fp8 || narrow_sums || trial.adds_to_scores())) return false;
  const Layer& layer = trial.layer;
  // Values that are keys too would swamp the scores, and marks may take the score channel.
  if (layer.latent && (trial.values >= Values::large || (extreme && layer.v_dim == layer.head_dim)))
    return false;
  switch (trial.values) {
    case Values::probe:  // unequal weights leave marks readable only while there are few
      return (!layer.converts_kv() || can_hold_marks(layer)) &&
             (extreme || trial.scores == Scores::equal) &&
             (!trial.adds_to_scores() || trial.most_visible_keys() <= 2 * trial.layer.v_dim);
    case Values::large:
      return !passes_fp8 && !narrow_sums;
    case Values::huge:
      return !has_format_within(trial, 65'504);
    default:
      return true;
  }
}

Trial as_probe_by_row(const Trial& trial) {
  const Trial probe = with_data(trial, Scores::by_row, Values::probe);
  return has_fitting_data(probe) ? probe : as_probe(trial);
}

std::optional<double> probe_mark_of(const Trial& trial) {
  const bool exact = trial.values == Values::probe && !trial.adds_to_scores();
  return exact ? std::optional(mark_size(trial)) : std::nullopt;
}

Case make_case(const Trial& trial) {
  int64_t tokens = 0;
  for (const Lengths& lengths : trial.sequences) tokens += lengths.q_len;
  const ScorePlan plan = plan_scores(trial);
  Case item{
      .layer = trial.layer, .sequences = trial.sequences, .q = make_queries(trial, plan, tokens)};
  set_keys_and_values(item.k, item.v, trial, plan);
  if (trial.layer.drawn.extra_ratio) add_extra_keys(item, trial);
  if (trial.values == Values::probe) {
    write_probes(item, mark_size(trial));
  } else if (const auto& grouping = trial.layer.kv_dtype.grouping) {
    vary_scales_of_keys(item, trial, *grouping);
  }
  avoid_ties(item);
  if (trial.values != Values::probe) poison_dead_keys(item, trial);
  add_head_terms(item.layer, trial, plan);
  add_query_terms(item, trial);
  add_drawn_terms(item, trial);
  return item;
}

}  // namespace attnlab::conformance

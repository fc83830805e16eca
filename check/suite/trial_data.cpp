// Inputs that make each feature matter.
#include <algorithm>
#include <cmath>

#include "check/suite/probe.h"
#include "check/suite/trial.h"
#include "core/support/random.h"

namespace attnlab::conformance {
namespace {

/// [rows, heads, dim], with each element from element(head, channel).
template <class Element>
Tensor generate(DType dtype, const Shape& shape, Element element) {
  Tensor tensor(dtype, shape);
  std::vector<double> row(shape[1] * shape[2]);
  for (int64_t index = 0; index < shape[0]; ++index) {
    double* next = row.data();
    for (int64_t head = 0; head < shape[1]; ++head) {
      for (int64_t channel = 0; channel < shape[2]; ++channel) *next++ = element(head, channel);
    }
    narrow(dtype, row, tensor.row(index));
  }
  return tensor;
}

/// High and low scores come from the first channel, as shift * ±shift. In f16, q.k itself must fit,
/// since eager attention stores it.
double score_shift(const Trial& trial) {
  if (trial.scores != Scores::high && trial.scores != Scores::low) return 0;
  return trial.layer.dtype == DType::f16 ? 160 : 640;
}

void add_queries_and_keys(Case& item, const Trial& trial, int64_t tokens, int64_t keys) {
  const Layer& layer = trial.layer;
  const double shift = score_shift(trial);
  const double natural_spread = std::max(std::abs(layer.scale()), 1e-3) * std::sqrt(layer.head_dim);
  const bool equal = trial.scores == Scores::equal || trial.values == Values::probe;
  // A cap only matters to scores that come near it.
  const double sharpness = std::clamp(layer.spec.softcap.value_or(0) / 2, 6.0, 25.0);
  const double spread = equal ? 0 : trial.scores == Scores::sharp ? sharpness : 1;
  const bool first_channel_fixed = shift != 0 || trial.values == Values::probe;

  Random random{trial.seed, 0};
  item.q = generate(layer.dtype, {tokens, layer.q_heads, layer.head_dim}, [&](int64_t, int64_t d) {
    return d == 0 && first_channel_fixed ? shift : random.noise() * spread / natural_spread;
  });
  random = {trial.seed, 1};
  item.k = generate(layer.dtype, {keys, layer.kv_heads, layer.head_dim}, [&](int64_t, int64_t d) {
    if (d == 0 && first_channel_fixed) return trial.scores == Scores::low ? -shift : shift;
    return random.noise();
  });
}

void add_values(Case& item, const Trial& trial, int64_t keys) {
  const Layer& layer = trial.layer;
  const Shape shape{keys, layer.kv_heads, layer.v_dim};
  if (trial.values == Values::probe) {
    item.v = Tensor(layer.dtype, shape);
    for (RequestId request = 0; request < std::ssize(item.sequences); ++request) {
      write_probe(item, request, {0, item.sequences[request].kv_len, layer.v_dim});
    }
    return;
  }
  Random random{trial.seed, 2};
  const std::uint64_t channel_signs = random.bits();
  const double size = trial.values == Values::large ? 1000 : 1;
  item.v = generate(layer.dtype, shape, [&](int64_t head, int64_t d) {
    const std::uint64_t sign =
        trial.values == Values::mixed ? random.bits() : channel_signs >> (7 * head + d) % 61;
    return (sign % 2 == 0 ? size : -size) * (0.5 + random.uniform());
  });
}

/// Large poison leaves the keys alone: in f16 their scores would overflow before they are masked.
void poison_dead_keys(Case& item, Filler poison) {
  const Spec& spec = item.layer.spec;
  if (!spec.window || (poison != Filler::nan && poison != Filler::large)) return;
  const auto overwrite = [](Tensor& tensor, int64_t row, double value) {
    const std::vector<double> values(tensor.shape()[1] * tensor.shape()[2], value);
    narrow(tensor.dtype(), values, tensor.row(row));
  };
  int64_t first_row = 0;
  for (const Lengths& lengths : item.sequences) {
    const int64_t end = std::min(lengths.q_offset - *spec.window + 1, lengths.kv_len);
    for (int64_t key = spec.sink_tokens; key < end; ++key) {
      if (poison == Filler::nan) overwrite(item.k, first_row + key, NAN);
      overwrite(item.v, first_row + key, poison == Filler::nan ? NAN : 1e4);
    }
    first_row += lengths.kv_len;
  }
}

void add_head_terms(Layer& layer, const Trial& trial) {
  const int64_t longest = std::max<int64_t>(trial.longest_kv_len(), 1);
  const int64_t keys = std::min(longest, layer.spec.window.value_or(longest));
  for (const HeadTerm& row : head_terms()) {
    if (!trial.has(row.term)) continue;
    const bool usual = row.usual_is_standard && !trial.unusual_values;
    for (int64_t head = 0; head < layer.q_heads; ++head) {
      (layer.*row.field)
          .push_back(static_cast<float>(usual ? row.usual(head, layer.q_heads)
                                              : row.strong(head, layer.q_heads, keys)));
    }
  }
}

/// Each hides a quarter of the keys, but never a query's own, so that no row is empty by chance.
void add_query_terms(Case& item, const Trial& trial) {
  std::vector<int64_t> own_keys;
  for (const Lengths& lengths : item.sequences) {
    for (int64_t i = 0; i < lengths.q_len; ++i) own_keys.push_back(lengths.q_offset + i);
  }
  Random random{trial.seed, 3};
  for (const QueryTerm& row : query_terms()) {
    if (!trial.has(row.term)) continue;
    const int64_t heads = (trial.per_head & row.term.feature) != 0 ? item.layer.q_heads : 1;
    const Shape shape{std::ssize(own_keys), heads, item.longest_kv_len()};
    int64_t token = -1;
    item.*row.field = generate(row.dtype, shape, [&](int64_t head, int64_t key) {
      if (head == 0 && key == 0) ++token;
      const bool hides = key != own_keys[token] && random.below(4) == 0;
      return row.draw(random, hides, item.layer.dtype);
    });
  }
}

}  // namespace

Case make_case(const Trial& trial) {
  Case item{.layer = trial.layer, .sequences = trial.sequences};
  int64_t tokens = 0;
  int64_t keys = 0;
  for (const Lengths& lengths : trial.sequences) {
    tokens += lengths.q_len;
    keys += lengths.kv_len;
  }
  add_queries_and_keys(item, trial, tokens, keys);
  add_values(item, trial, keys);
  if (trial.values != Values::probe) poison_dead_keys(item, trial.run.cache.filler);
  add_head_terms(item.layer, trial);
  add_query_terms(item, trial);
  return item;
}

}  // namespace attnlab::conformance

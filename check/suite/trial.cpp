#include "check/suite/trial.h"

#include <algorithm>
#include <array>

#include "core/attention/drawn_terms.h"
#include "core/attention/visible_keys.h"

namespace attnlab::conformance {
namespace {

/// The tensors among `features`, each after a comma.
std::string describe_tensors(Features features, Features per_head) {
  std::string text;
  const auto add = [&](const Term& term) {
    if ((features & term.feature) == 0) return;
    text += ", " + term.phrase + ((per_head & term.feature) != 0 ? " per head" : "");
  };
  for (const HeadTerm& row : head_terms()) add(row.term);
  for (const QueryTerm& row : query_terms()) add(row.term);
  return text;
}

/// Counts for the first and the last query of each sequence. A large batch repeats its lengths, so
/// a few sequences and the longest stand for it.
std::vector<int64_t> visible_counts(const Spec& spec, const std::vector<Lengths>& sequences) {
  std::vector<int64_t> counts;
  int64_t longest = 0;
  for (const Lengths& lengths : sequences) {
    if (lengths.q_len == 0 || (counts.size() >= 16 && lengths.kv_len <= longest)) continue;
    longest = std::max(longest, lengths.kv_len);
    for (const int64_t index : {int64_t{0}, lengths.q_len - 1})
      counts.push_back(count_visible_keys(spec, {0, lengths.kv_len, lengths.q_offset + index, 1}));
  }
  return counts;
}

/// Whether a term that sizes a drawn tensor changes anything at the trial's lengths and heads.
bool has_room_for(const Trial& trial, const ScalarTerm& row) {
  const Layer& layer = trial.layer;
  const auto any_has = [&](int64_t Lengths::*count, int64_t least) {
    return std::ranges::any_of(trial.sequences, [&](const Lengths& each) {
      return each.q_len > 0 && each.*count >= least;
    });
  };
  if (row.term.feature == ATTNLAB_TREE || row.term.feature == ATTNLAB_SPANS)
    return any_has(&Lengths::q_len, 3);
  if (row.term.feature == ATTNLAB_EXTRA_KEYS)
    return any_has(&Lengths::kv_len, layer.drawn.extra_ratio.value_or(INT64_MAX));
  return row.term.name != "list_heads" || drawn_extents(layer, 0).indices.heads > 1;
}

std::string describe_lists(const Trial& trial) {
  static constexpr std::array paddings{"",
                                       ", padding last",
                                       ", padding first",
                                       ", padding inside",
                                       ", lists of padding alone",
                                       ", no padding"};
  const ListStyle& style = trial.lists;
  if (!trial.has_lists()) return trial.layer.drawn.span && !style.shuffled ? ", sorted spans" : "";
  return fmt::format("{}{}{}", paddings.at(static_cast<size_t>(style.padding)),
                     style.shuffled ? "" : ", sorted lists",
                     style.past_rules ? "" : ", no hidden key listed");
}

}  // namespace

int64_t Trial::longest_kv_len() const { return Case{.sequences = sequences}.longest_kv_len(); }

int64_t Trial::most_visible_keys() const {
  const std::vector<int64_t> counts = visible_counts(layer.spec, sequences);
  return counts.empty() ? 0 : std::ranges::max(counts);
}

bool Trial::zeroes(const HeadTerm& row) const {
  const bool is_usual = row.usual_is_standard && slopes == Slopes::usual;
  return row.adds_to_scores && !is_usual && (values == Values::probe || slopes == Slopes::zero);
}

bool Trial::adds_to_scores() const {
  const bool probe = values == Values::probe;
  for (const HeadTerm& row : head_terms()) {
    if (row.adds_to_scores && has(row.term) && !zeroes(row)) return true;
  }
  return !probe && std::ranges::any_of(key_terms(), [&](const QueryTerm& row) {
    return !row.only_hides && has(row.term);
  });
}

bool Trial::is_in_effect(const ScalarTerm& row) const {
  if (row.is_drawn()) return row.is_on(layer) && has_room_for(*this, row);
  if (!row.is_on(layer) || !row.shapes_mask()) return row.is_on(layer);
  Layer without = layer;
  row.turn_off(without);
  return visible_counts(without.spec, sequences) != visible_counts(layer.spec, sequences);
}

Features Trial::features_in_effect() const {
  Features all = features();
  for (const ScalarTerm& row : scalar_terms()) {
    const bool may_idle = row.shapes_mask() || (row.is_drawn() && row.only_with == 0);
    if (may_idle && !is_in_effect(row)) all &= ~row.term.feature;
  }
  return all;
}

bool Trial::has_standard_term() const {
  return std::ranges::any_of(
      head_terms(), [&](const HeadTerm& row) { return row.usual_is_standard && has(row.term); });
}

Features Trial::features() const {
  Problem problem{.layer = layer, .options = run.kernel};
  bool in_chunks = false;
  problem.sequences.reserve(sequences.size());
  for (const Lengths& lengths : sequences) {
    problem.sequences.push_back(
        {.q_len = lengths.q_len, .q_offset = lengths.q_offset, .kv_len = lengths.kv_len});
    in_chunks = in_chunks || lengths.q_len > run.chunk;
  }
  // A chunk that sees later keys does not end at the last of them.
  const bool sees_ahead = !layer.spec.causal || layer.spec.prefix > 0 || layer.drawn.span;
  return problem.features() | generated | (in_chunks && sees_ahead ? ATTNLAB_Q_OFFSET : 0) |
         (run.contract.views != Views::dense ? strided_inputs : 0) |
         (run.contract.padded ? padded_steps : 0);
}

std::string describe_lengths(const std::vector<Lengths>& sequences) {
  constexpr size_t most = 4;
  std::vector<std::string> parts;
  for (const Lengths& lengths : std::span(sequences).first(std::min(most, sequences.size()))) {
    parts.push_back(counted(lengths.q_len, "query", "queries") + " on " +
                    counted(lengths.kv_len, "key"));
    if (lengths.q_offset != lengths.kv_len - lengths.q_len) {
      parts.back() += fmt::format(" from position {}", lengths.q_offset);
    }
  }
  if (sequences.size() > most) parts.push_back(fmt::format("{} more", sequences.size() - most));
  return join(parts, " + ");
}

std::string describe_options(const Layer& layer) {
  std::string text;
  for (const ScalarTerm& row : scalar_terms()) {
    if (!row.is_on(layer)) continue;
    const std::string value = row.get(layer);
    const std::string& name = row.term.name;
    text += value == "false"  ? ", not " + name
            : value == "true" ? ", " + name
                              : fmt::format(", {} {}", name, value);
  }
  return text;
}

std::string describe(const Layer& layer) {
  std::string text =
      fmt::format("{}/{} heads of dim {}", layer.q_heads, layer.kv_heads, layer.head_dim);
  if (layer.v_dim != layer.head_dim) text += fmt::format(" and v_dim {}", layer.v_dim);
  return text + ", " + to_text(layer.dtype) + describe_options(layer);
}

std::string describe(const Case& item) {
  const QueryExtents extents = item.extents();
  Features per_head = 0;
  for (const QueryTerm& row : query_terms()) {
    if (row.form <= TermForm::list && (extents.*row.extent).heads > 1) per_head |= row.term.feature;
  }
  return describe_lengths(item.sequences) + "; " + describe(item.layer) +
         describe_tensors(features_of(item.layer, extents), per_head);
}

std::string describe_options(const Contract& contract) {
  static constexpr std::array views{"", ", transposed inputs", ", inputs sliced from wider rows",
                                    ", odd strides on axes of size 1"};
  return fmt::format("{}{}{}{}", views.at(static_cast<size_t>(contract.views)),
                     contract.padded ? ", padded steps" : "",
                     contract.attends_twice ? ", second call" : "",
                     contract.one_processor ? ", one multiprocessor" : "");
}

std::string describe(const Trial& trial) {
  static constexpr std::array scores{
      "equal scores",           "normal scores",      "focused scores",
      "early spikes",           "late spikes",        "hidden spikes",
      "rising scores",          "a sink key",         "hugely positive scores",
      "hugely negative scores", "rows of huge scores"};
  static_assert(scores.size() == kinds_of_scores);
  static constexpr std::array values{"probe", "mixed", "steady", "large", "huge"};
  static constexpr std::array slopes{"", ", unusual slopes", ", slopes of 0"};
  return fmt::format("{}; {}{}{}; {}, {} values{}{}", describe_lengths(trial.sequences),
                     describe(trial.layer), describe_tensors(trial.generated, trial.per_head),
                     describe_lists(trial), scores.at(static_cast<size_t>(trial.scores)),
                     values.at(static_cast<size_t>(trial.values)),
                     trial.has_standard_term() ? slopes.at(static_cast<size_t>(trial.slopes)) : "",
                     describe_options(trial.run.contract));
}

std::string describe_variant(const Trial& trial) {
  return fmt::format("{}{}, pages of {}", describe(trial.layer),
                     describe_tensors(trial.generated, trial.per_head), trial.run.cache.page_size);
}

std::string describe(const RunOptions& run) {
  const CacheOptions& cache = run.cache;
  std::string text = fmt::format("{} {} cache, pages of {}", to_text(cache.kind),
                                 to_text(cache.layout), cache.page_size);
  if (cache.k_strides) text += ", k_strides " + to_text(cache.k_strides);
  if (cache.v_strides) text += ", v_strides " + to_text(cache.v_strides);
  if (cache.token_pad != 0) text += fmt::format(", token_pad {}", cache.token_pad);
  if (cache.page_pad != 0) text += fmt::format(", page_pad {}", cache.page_pad);
  if (cache.spare_pages != 0) text += fmt::format(", page ids from {}", cache.spare_pages);
  if (run.chunk != whole_chunk) text += fmt::format(", chunks of {}", run.chunk);
  return text;
}

}  // namespace attnlab::conformance

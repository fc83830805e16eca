#include "core/attention/terms.h"
#include <algorithm>
#include <cmath>
#include <map>
#include "core/attention/features.h"
#include "core/support/integer.h"

namespace attnlab {
namespace {

Layer with_all_terms_off(const Layer& layer) {
  return {.dtype = layer.dtype, .kv_dtype = layer.dtype};
}

/// Kernels take real numbers as float32.
void require_finite(const std::string& name, double value) {
  if (!std::isfinite(static_cast<float>(value))) {
    throw BadInput("{} must be a finite float32 value, got {}", name, value);
  }
}

/// Switches and dtypes have no range.
void require_in_range(const ScalarTerm& /*row*/, const auto& /*value*/) {}

void require_in_range(const ScalarTerm& row, int64_t value) {
  if (row.least && static_cast<double>(value) < *row.least) {
    throw BadInput("{} must be at least {}, got {}{}", row.term.name, *row.least, value,
                   row.advice);
  }
  require_range(row.term.name.c_str(), value, -max_position, max_position);
}

void require_in_range(const ScalarTerm& row, double value) {
  require_finite(row.term.name, value);
  if (row.least && value < *row.least) {
    throw BadInput(
        "{} must be {}, got {}{}", row.term.name,
        value <= 0 && *row.least > 0 ? "positive" : fmt::format("at least {:g}", *row.least), value,
        row.advice);
  }
}

template <class T>
void require_in_range(const ScalarTerm& row, const std::optional<T>& value) {
  if (value) require_in_range(row, *value);
}

template <class Row>
const Row& row_named(const std::vector<Row>& rows, std::string_view name) {
  const auto is_named = [&](const Row& row) { return row.term.name == name; };
  return rows.at(std::ranges::find_if(rows, is_named) - rows.begin());
}

const std::map<Features, std::string>& names_by_bit() {
  static const std::map<Features, std::string> all = [] {
    // These follow from the shapes, or are promises of the kernel. The rest belong to terms.
    std::map<Features, std::string> names{{ATTNLAB_V_DIM, "v_dim"},
                                          {ATTNLAB_Q_OFFSET, "q_offset"},
                                          {ATTNLAB_EMPTY_ROWS, "empty_rows"},
                                          {ATTNLAB_BATCH_INVARIANT, "batch_invariant"},
                                          {ATTNLAB_LSE, "lse"},
                                          {strided_inputs, "strided_inputs"},
                                          {padded_steps, "padded_steps"}};
    names.emplace(custom_format, "custom");
    for (const NamedFormat& named : named_formats()) names.emplace(named.feature, named.name);
    for (const Term* term : all_terms()) {
      if (term->feature != 0) names.emplace(term->feature, term->feature_name);
    }
    return names;
  }();
  return all;
}

}  // namespace

bool ScalarTerm::is_on(const Layer& layer) const {
  const Layer off = with_all_terms_off(layer);
  return std::visit([&](auto member) { return field_of(layer, member) != field_of(off, member); },
                    field);
}

void ScalarTerm::turn_off(Layer& layer) const { set(layer, get(with_all_terms_off(layer))); }

std::string ScalarTerm::get(const Layer& layer) const {
  return visit(layer, [](const auto& value) { return to_text(value); });
}

void ScalarTerm::set(Layer& layer, std::string_view text) const {
  within(term.name, [&] { visit(layer, [&](auto& value) { from_text(text, value); }); });
}

void ScalarTerm::turn_on(Layer& layer, std::string_view text) const {
  if (!needs.name.empty() && !scalar_term(needs.name).is_on(layer))
    scalar_term(needs.name).set(layer, needs.example);
  set(layer, text);
}

int64_t* ScalarTerm::integer(Layer& layer) const {
  return visit(layer, []<class T>(T& value) -> int64_t* {
    if constexpr (std::same_as<T, int64_t>) return &value;
    if constexpr (std::same_as<T, std::optional<int64_t>>) return value ? &*value : nullptr;
    return nullptr;
  });
}

bool ScalarTerm::shapes_mask() const {
  return std::holds_alternative<bool Spec::*>(field) ||
         std::holds_alternative<int64_t Spec::*>(field) ||
         std::holds_alternative<std::optional<int64_t> Spec::*>(field);
}

bool ScalarTerm::is_drawn() const {
  return std::holds_alternative<std::optional<int64_t> Drawn::*>(field) ||
         std::holds_alternative<ListHeads Drawn::*>(field);
}

std::span<const QueryTerm> key_terms() {
  const std::vector<QueryTerm>& all = query_terms();
  return {all.begin(), std::ranges::find_if(
                           all, [](const QueryTerm& row) { return row.form != TermForm::by_key; })};
}

std::vector<const Term*> all_terms() {
  std::vector<const Term*> terms;
  for (const ScalarTerm& row : scalar_terms()) terms.push_back(&row.term);
  for (const HeadTerm& row : head_terms()) terms.push_back(&row.term);
  for (const QueryTerm& row : query_terms()) terms.push_back(&row.term);
  return terms;
}

const ScalarTerm& scalar_term(std::string_view name) { return row_named(scalar_terms(), name); }
const QueryTerm& query_term(std::string_view name) { return row_named(query_terms(), name); }

Features features_of(const Layer& layer, const QueryExtents& extents) {
  Features features = layer.v_dim != layer.head_dim && !layer.latent ? ATTNLAB_V_DIM : 0;
  for (const ScalarTerm& row : scalar_terms()) {
    if (row.is_on(layer) && (row.only_with & ~features) == 0) features |= row.term.feature;
  }
  for (const HeadTerm& row : head_terms()) {
    if (!(layer.*row.field).empty()) features |= row.term.feature;
  }
  for (const QueryTerm& row : query_terms()) {
    if ((extents.*row.extent).heads > 0) features |= row.term.feature;
  }
  // A format that is declared by its name comes with its scales.
  const Features format = feature_of(layer.kv_dtype);
  return format != 0 ? (features & ~Features{ATTNLAB_KV_DTYPE}) | format : features;
}

void validate_terms(const Layer& layer) {
  for (const ScalarTerm& row : scalar_terms()) {
    row.visit(layer, [&](const auto& value) { require_in_range(row, value); });
  }
  for (const HeadTerm& row : head_terms()) {
    const std::vector<float>& values = layer.*row.field;
    if (!values.empty() && std::ssize(values) != layer.q_heads) {
      throw BadInput("{} has {} values, expected one for each of {} query heads", row.term.name,
                     values.size(), layer.q_heads);
    }
    for (const float value : values) {
      if (value == -INFINITY && row.allows_minus_infinity) continue;
      require_finite("each of " + row.term.name, value);
    }
  }
}

Features known_features() {
  Features features = 0;
  for (const auto& [bit, name] : names_by_bit()) features |= bit;
  return features & ~(strided_inputs | padded_steps);
}

std::vector<std::string> feature_names(Features features) {
  std::vector<std::string> names;
  for (const auto& [bit, name] : names_by_bit()) {
    if ((features & bit) != 0) names.push_back(name);
  }
  return names;
}

std::string describe_features(Features features) {
  const bool has_all_formats = (features & format_features) == format_features;
  std::vector<std::string> names =
      feature_names(has_all_formats ? features & ~format_features : features);
  if (has_all_formats) names.emplace_back("the cache formats");
  return join(names, ", ");
}

Features parse_features(std::string_view list) {
  const auto& names = names_by_bit();
  Features features = 0;
  for (std::string name : split(list, ',')) {
    std::ranges::replace(name, '-', '_');
    const auto found = std::ranges::find(names, name, [](const auto& each) { return each.second; });
    if (found == names.end() && name != "all") {
      throw unknown_name("feature", name, feature_names(~Features{0}));
    }
    features |= name == "all" ? original_features : found->first;
  }
  return (features & ATTNLAB_LOOKAHEAD) != 0 ? features | ATTNLAB_NON_CAUSAL : features;
}

}  // namespace attnlab

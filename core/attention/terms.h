// The table of terms: every option of attention, whether a number, a value for each head or a row
// for each query. Flags, files, Python, validation, the suite and the shrinker all read it.
// docs/architecture.md says how to add one.
#pragma once

#include <ranges>
#include <variant>

#include "core/attention/case.h"
#include "core/attention/features.h"
#include "core/support/option.h"
#include "core/support/random.h"

namespace attnlab {

struct Term {
  std::string name;      ///< in flags, files and Python
  std::string phrase;    ///< in a diagnosis, such as "a window"
  Features feature = 0;  ///< what a kernel must declare to be given it; 0 if all must take it
  std::string feature_name = name;
};

/// A number or a switch. It is off at the value that a default Layer has.
struct ScalarTerm {
  using Field = std::variant<bool Spec::*, int64_t Spec::*, std::optional<int64_t> Spec::*,
                             std::optional<double> Spec::*, CacheFormat Layer::*, double Layer::*,
                             bool Layer::*, int64_t Layer::*, std::optional<int64_t> Drawn::*,
                             ListHeads Drawn::*>;

  Term term;
  std::string help;
  Field field;
  /// The lowest valid value. An integer is at most max_position, and a real is finite in float32.
  std::optional<double> least;
  std::string advice;      ///< for a user who gave less
  Features only_with = 0;  ///< without these it has no effect, and needs no feature
  /// Values for the suite. The first meets every class of lengths, so it should matter at most.
  std::vector<std::string> examples;
  /// Another term that must be on for an example to be valid or to matter.
  struct {
    std::string name, example;
  } needs;

  /// Calls visitor(the field of `layer`).
  template <class AnyLayer, class Visitor>
  auto visit(AnyLayer& layer, const Visitor& visitor) const {
    return std::visit([&](auto member) { return visitor(field_of(layer, member)); }, field);
  }

  bool is_on(const Layer& layer) const;
  void turn_off(Layer& layer) const;
  /// Like `set`, and it also turns on the term that this one needs.
  void turn_on(Layer& layer, std::string_view text) const;
  /// Null unless the term is an integer that has a value.
  int64_t* integer(Layer& layer) const;
  /// Whether it decides which keys a query sees, as switches and integers do.
  bool shapes_mask() const;
  /// Whether it sizes a tensor that a case would hold, and so is no option of a case.
  bool is_drawn() const;
  std::string get(const Layer& layer) const;
  /// Throws BadInput for text of the wrong type. Ranges are for `validate`.
  void set(Layer& layer, std::string_view text) const;

 private:
  template <class T>
  static auto& field_of(auto& layer, T Spec::*member) {
    return layer.spec.*member;
  }
  template <class T>
  static auto& field_of(auto& layer, T Layer::*member) {
    return layer.*member;
  }
  template <class T>
  static auto& field_of(auto& layer, T Drawn::*member) {
    return layer.drawn.*member;
  }
};

/// A float32 tensor [q_heads]. It is off when empty.
struct HeadTerm {
  Term term;
  std::string help;  ///< of the switch, named like the feature, that generates it
  std::vector<float> Layer::*field;
  const float* attnlab_buffers::*buffer;
  bool allows_minus_infinity = false;
  /// A head's value in a sweep.
  double (*usual)(int64_t head, int64_t heads);
  /// One that moves the result a lot when a query's lse is near `lse`, for the suite.
  double (*strong)(int64_t head, int64_t heads, double lse);
  /// Real models have exactly the usual values, so the suite tries those as well.
  bool usual_is_standard = false;
  bool adds_to_scores = false;  ///< it weighs keys unequally, unless it is 0
};

enum class TermForm {
  by_key,  ///< [tokens, 1 or q_heads, longest kv_len]
  list,    ///< [tokens, 1 or kv_heads or q_heads, slots]
  single,  ///< [tokens, 1, 1], and [tokens] to users
  ranges,  ///< [sequences, ranges, 2]: all the queries of a sequence share a row
};

/// A tensor with a row for each query. It is off when absent.
struct QueryTerm {
  Term term;
  DType dtype;
  TermForm form = TermForm::by_key;
  std::optional<Tensor> Case::*field;
  Extent QueryExtents::*extent;
  /// Its pointer among a step's buffers.
  struct Buffer {
    void (*set)(attnlab_buffers& buffers, const void* rows);
    const std::byte* (*get)(const attnlab_buffers& buffers);
  } buffer;
  bool only_hides = false;  ///< it does not weigh the keys that it leaves visible
  /// By key: a seeded element, which hides its key or not, for a layer of this dtype.
  double (*draw)(Random& random, bool hides, DType layer_dtype) = nullptr;
  /// Throws BadInput for wrong values. May be null.
  void (*validate)(const Case& item, const Tensor& tensor) = nullptr;
};

/// In the order of their columns in a results file. A term comes after any that it depends on.
const std::vector<ScalarTerm>& scalar_terms();
const std::vector<HeadTerm>& head_terms();
const std::vector<QueryTerm>& query_terms();
/// Those of query_terms() that go by key. The others are drawn as Layer::drawn says.
std::span<const QueryTerm> key_terms();

/// Those of scalar_terms() that a case has.
inline auto case_terms() {
  return std::views::filter(scalar_terms(), [](const ScalarTerm& row) { return !row.is_drawn(); });
}

std::vector<const Term*> all_terms();
const ScalarTerm& scalar_term(std::string_view name);
const QueryTerm& query_term(std::string_view name);

/// What a kernel must declare for these terms, and for the layer's dims.
Features features_of(const Layer& layer, const QueryExtents& extents = {});

/// Throws BadInput for a term that is outside its range.
void validate_terms(const Layer& layer);

}  // namespace attnlab

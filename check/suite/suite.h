// What is tried. docs/check.md describes the groups.
#pragma once

#include <memory>
#include <variant>

#include "check/suite/traits.h"

namespace attnlab::conformance {

// Tests of merge, which joins results over disjoint sets of keys.

struct MergeTrial {
  DType dtype = DType::f32;
  int64_t parts = 2;
  int64_t rows = 1;
  int64_t v_dim = 64;
  double mean_lse = 0;
  double empty_share = 0;  ///< of the parts that saw no key
  int64_t seed = 0;
  Conventions conventions;
};

/// In rising size, so that the first failure is small already and needs no shrinking.
std::vector<MergeTrial> design_merges(const Scope& scope);

std::string describe(const MergeTrial& trial);

/// Its message gives the failing row's parts, and names a base-2 merge.
Judgement attempt(Subject& subject, const MergeTrial& trial);

struct SuiteEntry {
  std::string group;
  int64_t number = 0;  ///< within its group, from 1
  std::variant<Trial, MergeTrial, Script> test;

  std::string name() const { return fmt::format("{}-{:03}", group, number); }
};

struct Suite {
  std::vector<SuiteEntry> entries;  ///< small cases first
  int64_t unselected = 0;           ///< further entries that the user did not ask for
  /// The groups that max_len has left with no case.
  std::vector<std::string> lost_groups;
  /// Combinations of classes that are left out for their cost, or for the limit on variants.
  std::vector<std::string> left_out;
};

/// The same scope always gives the same suite.
Suite make_suite(const Scope& scope);

/// The same, but kept for the next call. Designing takes a second or two, and callers often run one
/// suite in parts, or on several kernels.
std::shared_ptr<const Suite> shared_suite(Scope scope);

/// Those of the named groups and cases; all, if none is named. Throws BadInput.
std::vector<SuiteEntry> select_entries(std::vector<SuiteEntry> suite,
                                       const std::vector<std::string>& only);

/// Whether a trial may cost more than the budget's most.
enum class Essential {
  no,
  yes,     ///< it is all that tests its size, so it may cost many times that
  sparse,  ///< its cache is never filled, so its size is no cost
};

using Offer = std::function<void(const char* group, const Trial&, Essential)>;

/// The trials of the groups that follow rules of their own, before they are fitted to the scope.
void design_trials(const Scope& scope, const Offer& offer);

/// A decode, a chunk, a prompt and a batch of draft tokens on the shapes of widely used models.
std::vector<Trial> design_models(const Scope& scope);

/// Trials on the budget's variants that bring the most new pairs of traits, the cheapest first.
std::vector<Trial> design_shapes(const Scope& scope, const Budget& budget, TraitCoverage& coverage);

/// A few of the shapes again, on pages that lie past element 2^31 of their cache, or 2^32 if
/// the level is thorough.
std::vector<Trial> design_offsets(const Scope& scope, const Budget& budget,
                                  std::span<const Trial> shapes);

/// One of an endless series of random problems, if the draw fits the scope. With a variant, only
/// what costs no compilation is drawn.
std::optional<Trial> random_trial(const Scope& scope, int64_t index,
                                  const Trial* variant = nullptr);

/// Scripts on the budget's variants, and on any plain ones that it has room for.
std::vector<Script> design_scripts(const Scope& scope, Budget& budget);

}  // namespace attnlab::conformance

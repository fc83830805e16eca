// What is tried. docs/check.md describes the groups.
#pragma once

#include <variant>
#include "check/suite/scope.h"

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

/// Small cases first. The same scope always gives the same suite.
std::vector<SuiteEntry> make_suite(const Scope& scope);

/// Those of the named groups and cases; all, if none is named. Throws BadInput.
std::vector<SuiteEntry> select_entries(std::vector<SuiteEntry> suite,
                                       const std::vector<std::string>& only);

/// The trials of the suite's fixed groups, before they are fitted to the scope.
void design_trials(const Scope& scope, const std::function<void(const char* group, Trial)>& offer);

/// One of an endless series of random problems, if the draw fits the scope.
std::optional<Trial> random_trial(const Scope& scope, int64_t index);

/// Scripts for each kind of cache and size of window.
std::vector<Script> design_scripts(const Scope& scope);

}  // namespace attnlab::conformance

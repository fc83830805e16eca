// What one check covers: the subject's abilities, narrowed by the user's options.
#pragma once

#include "check/subject.h"
#include "check/suite/scope.h"
#include "check/suite/trial.h"
#include "scenarios/axes.h"

namespace attnlab::conformance {

enum class Level { standard, thorough };

struct Scope {
  Abilities subject;
  Level level = Level::standard;
  int64_t seed = 0;
  Filler poison = Filler::large;
  KernelOptions kernel;
  /// Overrides what the user has fixed for every case. May be empty.
  std::function<void(Trial&)> pin;
  /// The dim of most cases, where the subject lists none.
  int64_t usual_dim = 64;

  bool has(Features features) const { return (features & ~subject.features) == 0; }
  bool thorough() const { return level == Level::thorough; }

  /// A trial with no sequences, whose dtype, dim and seed change with `turn`.
  Trial base(int64_t turn) const;

  /// The trial with the user's fixed options applied, if it is then valid and the subject takes it.
  std::optional<Trial> fit(Trial trial) const;
};

/// The features that the user's fixed options need, whatever the trial. Throws BadInput.
Features pinned_features(const Scope& scope);

/// Throws BadInput if the pins are wrong in themselves, and Unsupported if the subject lacks them.
void validate(const Scope& scope);

/// Fixes the given axes for every case of a check. dtype and head_dim take lists, and a model
/// stands for its own settings. Throws BadInput, and Unsupported for a dtype that the subject
/// lacks.
void pin_axes(Scope& scope, Settings given);

}  // namespace attnlab::conformance

// What one check covers: the subject's abilities, narrowed by the user's options.
#pragma once

#include "check/subject.h"
#include "check/suite/trial.h"
#include "scenarios/axes.h"

namespace attnlab::conformance {

enum class Level { quick, standard, thorough };
constexpr auto choices(Level) { return std::array{"quick", "standard", "thorough"}; }

/// An axis that the user has fixed, or given a list for.
struct Pin {
  /// One value of the axis, or for a model all that it sets.
  struct Choice {
    std::string text;
    std::vector<std::pair<const Axis*, std::string>> settings;

    void apply(Trial& trial) const;
    bool is_met_by(const Trial& trial) const;
    bool operator==(const Choice&) const = default;
  };

  std::string axis;
  std::vector<Choice> choices;

  bool operator==(const Pin&) const = default;
};

struct Scope {
  Abilities subject;
  Level level = Level::standard;
  int64_t seed = 0;
  Filler poison = Filler::large;
  KernelOptions kernel;
  Conventions conventions;
  std::vector<Pin> pins;
  /// The dim of plain cases, where the subject lists none.
  int64_t usual_dim = 64;

  bool operator==(const Scope&) const = default;

  bool has(Features features) const { return (features & ~subject.features) == 0; }
  bool quick() const { return level == Level::quick; }
  bool thorough() const { return level == Level::thorough; }
  bool is_pinned(std::string_view axis) const;
  /// False for a setting of the cache, if the subject reads none.
  bool reaches_subject(const Pin& pin) const;
  /// The pins that reach the subject and have several values.
  std::vector<const Pin*> lists() const;

  /// A plain trial with no sequences, whose dtype, dim and seed change with `turn`.
  Trial base(int64_t turn) const;

  /// Gives each pinned axis its first value, unless the trial has one of its others.
  void pin(Trial& trial) const;

  /// The trial with the pins applied, if it is then valid and the subject takes it.
  std::optional<Trial> fit(Trial trial) const;
};

// Each also changes kv_dtype or v_dim, unless that differed before.
void set_dtype(Layer& layer, DType dtype);
void set_dim(Layer& layer, int64_t dim);
/// Gives latent attention its 512 of 576, and its expanded form 128 of 192.
void narrow_values(Layer& layer);
/// A format with a tail is for one latent shape, and brings that too.
void set_format(Layer& layer, const CacheFormat& format);

/// The features that the user's fixed options need, whatever the trial. Throws BadInput.
Features pinned_features(const Scope& scope);

/// Throws BadInput if the pins are wrong in themselves, and Unsupported if the subject lacks them.
void validate(const Scope& scope);

/// Fixes the given axes and declarations for every case of a check. An axis may be a comma list,
/// and a model stands for its own settings. Throws BadInput, and Unsupported for a dtype that the
/// subject lacks.
void pin_axes(Scope& scope, Settings given);

}  // namespace attnlab::conformance

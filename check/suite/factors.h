// Where kernels change path, as data: the factors of a trial, and their classes of values.
#pragma once

#include "check/suite/scope.h"

namespace attnlab::conformance {

/// How the other requests of a batch relate to the one that has the draft's lengths.
enum class Mix { ragged, alike, straddling, decodes, beside_a_long_decode, with_idle };

/// Where the queries lie among the keys.
enum class Placement { at_the_end, earlier, before_the_keys, past_the_keys };

/// A trial while the factors set it, before its sequences are laid out.
struct Draft {
  Trial trial;
  int64_t queries = 1;
  int64_t keys = 0;  ///< raised to `queries` if it is less
  int64_t requests = 1;
  Mix mix = Mix::ragged;
  Placement placement = Placement::at_the_end;
  int64_t steps = 1;
};

/// Which of a batch's requests has the draft's lengths.
inline int64_t main_request(int64_t requests) { return requests * 2 / 3; }

/// Lays out the sequences, and fits the trial to the scope. False if it does not fit.
bool finish(Draft& draft, const Scope& scope);

/// Strides for Layout::custom: K by token and V by head, both with gaps.
void set_custom_strides(Trial& trial);

enum class Presence {
  absent,  ///< another factor overrode it
  idle,    ///< it cannot change the result, like a window that is longer than the sequence
  active,
};

using Setter = std::function<void(Draft&)>;

/// Values that take much the same path. Trials go round them. Sizes have their largest last.
struct ValueClass {
  std::string name;
  std::vector<Setter> values;
};

struct Factor {
  enum class Kind {
    shape,    ///< compilers specialise on it
    option,   ///< likewise; its classes are off and on
    runtime,  ///< changing it costs no compilation
  };

  std::string name;
  Kind kind = Kind::runtime;
  std::vector<ValueClass> classes;  ///< the first is that of a plain trial
  /// Of the class with this index, in a finished draft. Empty: always active.
  std::function<Presence(const Draft&, size_t)> presence;
  /// Other factors may need one of its classes, to be valid or active.
  bool enables = false;
};

/// Those that the scope leaves open, in the order in which they are set.
std::vector<Factor> make_factors(const Scope& scope);

using SizeClasses = std::vector<std::vector<int64_t>>;

/// The classes of a sequence's number of keys, within the scope's level and max_len.
SizeClasses key_classes(const Scope& scope);

/// The most keys that a level gives a sequence.
int64_t longest_at(Level level);

}  // namespace attnlab::conformance

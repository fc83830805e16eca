// The patterns of operations that scripts are made of.
#pragma once

#include <map>

#include "check/suite/cache_script.h"
#include "check/suite/scope.h"
#include "core/support/random.h"

namespace attnlab::conformance {

/// Keeps the lengths that a script's operations lead to.
class ScriptWriter {
 public:
  ScriptWriter(const Abilities& subject, Script& script)
      : subject_(subject), script_(script), random_{script.seed} {}

  /// Random operations on up to `requests` live requests, which it reaches early. Chunks end just
  /// before, at and past multiples of `edge`.
  void write_at_random(int64_t requests, int64_t turns, int64_t edge);
  /// A server's day: prompts, forks that are dropped unused and forks that go on, decodes of all
  /// the live requests, a rejected draft, and new requests in the pages of old ones.
  void write_serving(int64_t requests, int64_t prompt, int64_t forks);
  /// Decodes across the end of each lap of the window, after chunks that lead there. With two laps,
  /// another request then takes a chunk that is longer than the window.
  void write_laps(int64_t window, int64_t laps);
  /// Drafts that are rejected whole, from a few tokens to several pages.
  void write_deep_rollbacks();
  /// Up to a length by small steps that are partly taken back, so that a rollback crosses every
  /// position, wherever a ring has its seam.
  void write_creep(int64_t length);
  /// A prompt in whole chunks, and then decodes.
  void write_long_request(int64_t prompt);

 private:
  void add(Operation::Kind kind, RequestId request, int64_t amount);
  void release(RequestId request);
  void fork(RequestId source, RequestId copy);
  /// The length stays, since the cache may refuse.
  void roll_back(RequestId request, int64_t tokens);
  int64_t tokens_near(int64_t edge, RequestId request);
  void step(Operation::Kind kind, RequestId request, int64_t tokens);
  void step_all(int64_t tokens);

  const Abilities& subject_;
  Script& script_;
  Random random_;
  std::map<RequestId, int64_t> lengths_;  ///< if no rollback was accepted
  std::map<RequestId, int64_t> rolled_back_;
};

}  // namespace attnlab::conformance

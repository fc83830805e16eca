// The stateful check: a list of operations on interleaved requests, against the plain cache.
#pragma once

#include "check/judgement.h"
#include "core/run/executor.h"
#include "core/support/error.h"

namespace attnlab::conformance {

/// An operation that makes no sense at its place, such as a fork of an unknown request, is skipped.
/// So any list of them is valid, and a script can be shrunk by deleting some.
struct Operation {
  enum class Kind {
    step,       ///< appends `amount` tokens, and attends with their queries
    same_step,  ///< the same, in one batch with the step before it
    release,
    fork,      ///< the new request `amount` starts as a copy of this one
    rollback,  ///< takes back the last `amount` tokens
  };

  Kind kind = Kind::step;
  RequestId request = 0;
  int64_t amount = 0;
};

enum class ScriptData {
  normal,
  probe,  ///< tests the mask exactly, but cannot tell requests apart
  high_scores,
  low_scores,
  huge_values,
};

struct Script {
  Layer layer;
  RunOptions run;  ///< no step of a request is longer than its chunk
  ScriptData data = ScriptData::normal;
  int64_t seed = 0;
  /// How many live requests the cache has room for. Once a script exceeds that, the cache may
  /// refuse any operation.
  std::optional<int64_t> capacity;
  std::vector<Operation> operations;
  Conventions conventions;
  /// A Python cache finds the arrays of each step overwritten when it is next called.
  bool reuses_buffers = true;

  /// The size of cache that the script needs, for at most `capacity` requests.
  Capacity room() const;
};

/// Refuses an operation by throwing CacheFull, and is then as it was.
class CacheUnderTest {
 public:
  virtual ~CacheUnderTest() = default;

  /// `tokens` also has each request's earlier tokens, for a cache that computes them again.
  virtual Output step(std::span<const Work> batch, const TokenSource& tokens) = 0;
  virtual void release(RequestId request) = 0;
  virtual void fork(RequestId /*source*/, RequestId /*copy*/) { throw CacheFull("it has no fork"); }
  virtual void rollback(RequestId /*request*/, int64_t /*tokens*/) {
    throw CacheFull("it has no rollback");
  }
};

/// Refusing a step within the capacity is wrong. With no capacity, it makes the script a skip.
Judgement play_script(const Script& script, CacheUnderTest& cache);

/// Requests are called A to Z, then A1 to Z1 and so on.
std::string name_of_request(RequestId request);
std::string describe(const Operation& operation);
std::string describe(const Script& script);

}  // namespace attnlab::conformance

// Checks one step of a point against the oracle, while its keys are still in the cache.
#pragma once

#include <set>
#include "bench/sweep/known_answers.h"
#include "bench/sweep/workload.h"

namespace attnlab {

enum class Verify { sample, full };

/// The tokens of a phase that are verified: all where that is cheap or asked for, and otherwise the
/// edges of the phase, its chunks, pages and mask, and a seeded draw from the rest.
class Sample {
 public:
  Sample(const Point& point, Phase phase, Verify verify, int64_t seed);

  /// Those among `count` positions of a request, in order.
  std::vector<int64_t> positions(RequestId request, int64_t first, int64_t count) const;

 private:
  bool everything_ = false;
  std::set<std::pair<RequestId, int64_t>> chosen_;
};

struct Verification {
  int64_t rows_checked = 0;  ///< tokens, each with all its heads
  double error_ratio = 0;
  /// Sums of squares over the checked outputs, if the cache converts its keys and values: of the
  /// oracle's on the unconverted ones, and of how far the conversion moves them.
  double exact_squares = 0;
  double quantization_squares = 0;
  std::string fault;  ///< the first that was found; empty if none

  void add(double ratio, const std::function<std::string()>& describe);
  Verification& operator+=(const Verification& later);
};

struct StepUnderTest {
  const Executor& executor;
  const Problem& problem;
  std::span<const Work> work;
  const TokenSource& tokens;
};

/// As the kv_len for verify_attend, in a step that has appended all that its requests have.
inline constexpr int64_t each_requests_keys = -1;

struct AttendJudgement {
  /// The keys that exist for the oracle. A step need not have appended those that it cannot see.
  int64_t kv_len = 0;
  Allowance allowance;
  bool has_lse = true;
  KnownAnswers* answers = nullptr;  ///< if given, they are of this layer and these tokens
};

/// Some of one request's queries in a step's output.
struct QueriesUnderTest {
  RequestId request = 0;
  std::span<const int64_t> positions;
  int64_t to_row = 0;  ///< added to a position, it gives the row of the output
};

/// Compares them with the oracle for that request alone.
void verify_queries(const Layer& layer, const TokenSource& tokens, const QueriesUnderTest& queries,
                    const Output& output, const AttendJudgement& judgement,
                    Verification& verification);

/// Compares the sampled rows with the oracle, and looks for NaN and infinities in all of them.
void verify_attend(const StepUnderTest& step, const Output& output, const Sample& sample,
                   const AttendJudgement& judgement, Verification& verification);

/// Reads the sampled tokens back from the cache.
void verify_append(const StepUnderTest& step, const Sample& sample, Verification& verification);

}  // namespace attnlab

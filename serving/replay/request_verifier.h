#pragma once

#include "bench/sweep/measure.h"
#include "serving/settings.h"
#include "serving/traces/trace.h"

namespace attnlab {

/// Compares requests' outputs with the oracle's for each request alone, which knows of no cache.
/// It checks every token where that is cheap or asked for. Otherwise it samples requests, among
/// them the first few that reuse keys or start again, and checks their first query, the last of
/// the prompt and the very last.
class RequestVerifier {
 public:
  /// The setting, the trace and the tokens must outlive this.
  RequestVerifier(const ReplaySetting& setting, const Trace& trace, const TokenSource& tokens,
                  const MeasureOptions& options, const Kernel& kernel);

  /// Must see every step.
  void check(std::span<const Work> step, const Output& output);

  const Verification& verification() const { return verification_; }

 private:
  std::vector<int64_t> positions_to_check(const Work& work);

  const Layer& layer_;
  const Trace& trace_;
  const TokenSource& tokens_;
  Allowance allowance_;
  bool has_lse_;
  bool everything_ = false;
  std::set<RequestId> sampled_;
  std::vector<int64_t> next_position_;  ///< by request
  Verification verification_;
};

}  // namespace attnlab

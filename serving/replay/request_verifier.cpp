#include "serving/replay/request_verifier.h"

#include <algorithm>
#include <numeric>

#include "core/support/random.h"
#include "serving/replay/replay.h"

namespace attnlab {
namespace {

constexpr int drawn_requests = 8;
constexpr size_t most_sampled_requests = 16;

/// The oracle takes about a second for it.
bool is_cheap_to_verify(const ReplaySetting& setting, const Trace& trace) {
  double cost = 0;
  for (const Request& request : trace) {
    const Effort effort = rough_effort(setting, request);
    cost += effort.flops + 8 * effort.kv_bytes + 1e4 * static_cast<double>(request.most_keys());
  }
  return cost <= 1e9;
}

}  // namespace

RequestVerifier::RequestVerifier(const ReplaySetting& setting, const Trace& trace,
                                 const TokenSource& tokens, const MeasureOptions& options,
                                 const Kernel& kernel)
    : layer_(setting.point.layer),
      trace_(trace),
      tokens_(tokens),
      allowance_(options.allowance_for(kernel)),
      has_lse_((kernel.info().features & ATTNLAB_LSE) != 0),
      everything_(options.verify == Verify::full || is_cheap_to_verify(setting, trace)),
      next_position_(trace.size()) {
  Random random{options.seed};
  for (int draw = 0; draw < drawn_requests; ++draw) {
    sampled_.insert(random.below(std::ssize(trace)));
  }
}

void RequestVerifier::check(std::span<const Work> step, const Output& output) {
  int64_t first_row = 0;
  for (const Work& work : step) {
    if (const std::vector<int64_t> positions = positions_to_check(work); !positions.empty()) {
      verify_queries(layer_, tokens_, {work.request, positions, first_row - work.q_offset}, output,
                     {work.q_offset + work.q_len, allowance_, has_lse_}, verification_);
    }
    first_row += work.q_len;
  }
}

std::vector<int64_t> RequestVerifier::positions_to_check(const Work& work) {
  const int64_t end = work.q_offset + work.q_len;
  const int64_t expected = std::exchange(next_position_[work.request], end);
  std::vector<int64_t> positions(everything_ ? work.q_len : 0);
  std::iota(positions.begin(), positions.end(), work.q_offset);
  if (everything_) return positions;

  // The drawn requests may all be refused, so the first to run is always among them.
  const bool jumps = work.q_offset != expected;
  if (verification_.rows_checked == 0 || (jumps && sampled_.size() < most_sampled_requests)) {
    sampled_.insert(work.request);
  }
  if (!sampled_.contains(work.request)) return {};
  const Request& request = trace_[work.request];
  if (jumps || expected == 0) positions.push_back(work.q_offset);
  const bool ends_a_part = end == request.prompt_tokens || end == request.most_keys();
  if (ends_a_part && (positions.empty() || work.q_len > 1)) positions.push_back(end - 1);
  return positions;
}

}  // namespace attnlab

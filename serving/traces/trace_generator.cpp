#include <algorithm>

#include "core/support/integer.h"
#include "core/support/random.h"
#include "serving/traces/trace.h"

namespace attnlab {
namespace {

int64_t log_normal_length(Random& random, int64_t mean) {
  constexpr double sigma = 0.6;
  const double factor = std::exp(sigma * random.normal() - sigma * sigma / 2);
  return std::max<int64_t>(1, std::llround(static_cast<double>(mean) * factor));
}

}  // namespace

Trace generate_trace(const GeneratorOptions& options, int64_t requests, int64_t seed) {
  require_range("the number of generated requests", requests, 1, max_generated_requests);
  require_range("mean_prompt", options.mean_prompt, 1, max_request_tokens);
  require_range("mean_output", options.mean_output, 1, max_request_tokens);
  require_range("sessions", options.sessions, 0, max_generated_requests);
  constexpr int64_t mean_turns = 4;

  struct Conversation {
    std::optional<int64_t> session;
    int64_t tokens = 0;
  };
  std::vector<Conversation> open(options.sessions);
  int64_t sessions = 0;
  Random random{seed};
  Trace trace;
  for (double now = 0; std::ssize(trace) < requests; now -= std::log(1 - random.uniform())) {
    Request request{.id = std::ssize(trace),
                    .arrival = now,
                    .prompt_tokens = log_normal_length(random, options.mean_prompt),
                    .max_new_tokens = log_normal_length(random, options.mean_output)};
    if (!open.empty()) {
      Conversation& conversation = open[random.below(options.sessions)];
      if (!conversation.session || random.below(mean_turns) == 0) conversation = {sessions++};
      request.session = conversation.session;
      request.prompt_tokens += conversation.tokens;
      conversation.tokens = request.prompt_tokens + request.max_new_tokens;
    }
    trace.push_back(std::move(request));
  }
  return trace;
}

void set_rate(Trace& trace, double requests_per_second) {
  const double span = trace.back().arrival;
  const auto gaps = static_cast<double>(trace.size() - 1);
  for (Request& request : trace) {
    const double place = span > 0 ? request.arrival / span * gaps : static_cast<double>(request.id);
    request.arrival = place / requests_per_second;
  }
}

}  // namespace attnlab

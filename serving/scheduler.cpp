#include "serving/scheduler.h"

#include <algorithm>

#include "core/support/integer.h"
#include "core/support/text.h"

namespace attnlab {
namespace {

// In the order of the enum.
const std::vector<std::string> policy_names{"single", "batch", "inflight"};

}  // namespace

void from_text(std::string_view text, Policy& value) {
  value = static_cast<Policy>(parse_choice(text, policy_names));
}

std::string to_text(Policy value) { return policy_names[static_cast<size_t>(value)]; }

int64_t SchedulerOptions::largest_chunk() const {
  return policy == Policy::inflight ? std::min(chunk, token_budget) : chunk;
}

void validate(const SchedulerOptions& options) {
  require_range("max_batch", options.max_batch, 1, INT32_MAX);
  require_range("token_budget", options.token_budget, 1, max_position);
  require_range("chunk", options.chunk, 1, max_position);
}

Scheduler::Scheduler(const SchedulerOptions& options, CacheSet& caches)
    : options_(options), caches_(caches) {
  validate(options);
  if (options.policy == Policy::single) options_.max_batch = 1;
}

void Scheduler::submit(Request request) {
  require_range("prompt_tokens", request.prompt_tokens, 0, max_position);
  require_range("max_new_tokens", request.max_new_tokens, 0, max_position);
  // It could find the idle cache of the earlier request, and take those keys for its own.
  if (!used_ids_.insert(request.id).second) {
    throw BadInput("request {} was submitted before; each needs an id of its own", request.id);
  }
  const Ticket ticket = submitted_++;
  const Result result{.id = request.id, .refusal = refusal(request)};
  if (result.refusal) {
    results_[ticket] = result;
    return;
  }
  Session* session = request.session ? &sessions_[*request.session] : nullptr;
  if (session == nullptr || session->turns.empty()) waiting_.insert(ticket);
  if (session != nullptr) session->turns.push_back(ticket);
  unfinished_[ticket] = {std::move(request), result, ticket};
}

const Step& Scheduler::next(double now) {
  if (!step_.work.empty()) throw BadInput("the last step has not been completed");
  admit(now);
  // The oldest request is the last to go, and fits when alone. So it always advances.
  // A new plan gives no request fewer tokens, so it cannot fit before the rest of the old one does.
  for (plan(); !caches_.make_room(step_.work); plan())
    caches_.release_until_it_fits(step_.work, [this] { return preempt_youngest(); });
  return step_;
}

void Scheduler::complete(std::span<const RequestId> ended) {
  const std::unordered_set<RequestId> ending(ended.begin(), ended.end());
  if (!ended.empty()) {
    const std::unordered_set<RequestId> yielding(step_.yielding.begin(), step_.yielding.end());
    for (const RequestId request : ended) {
      if (yielding.contains(request)) continue;
      throw BadInput("request {} cannot end: it has no new token in this step", request);
    }
  }
  for (size_t i = 0; i < step_.work.size(); ++i) {
    Tracked& tracked = *stepping_[i];
    const int64_t count = step_.work[i].append;
    tracked.result.recomputed_tokens +=
        std::clamp<int64_t>(tracked.once_cached - tracked.cached, 0, count);
    tracked.cached += count;
    if (tracked.pending() > 0) continue;
    int64_t& generated = tracked.result.generated_tokens;
    generated = std::min(generated + 1, tracked.request.max_new_tokens);
    if (generated == tracked.request.max_new_tokens || ending.contains(tracked.request.id)) {
      finish(tracked);
    }
  }
  step_.work.clear();
  step_.yielding.clear();
}

std::optional<double> Scheduler::deadline() const {
  if (options_.policy != Policy::batch || !running_.empty() || waiting_.empty()) {
    return std::nullopt;
  }
  return unfinished_.at(*waiting_.begin()).request.arrival + options_.batch_timeout.seconds;
}

std::vector<Result> Scheduler::take_results() {
  std::vector<Result> ready;
  for (; results_.contains(returned_); ++returned_) {
    ready.push_back(std::move(results_.extract(returned_).mapped()));
  }
  return ready;
}

std::optional<std::string> Scheduler::refusal(const Request& request) const {
  if (request.prompt_tokens == 0) return "its prompt is empty";
  if (request.most_keys() > max_request_tokens) {
    return fmt::format("it has {} tokens, and the limit is {}", request.most_keys(),
                       max_request_tokens);
  }
  return caches_.misfit(request.most_keys(), options_.largest_chunk());
}

// Nothing overtakes the first waiting request, so a large one is not starved by small ones.
void Scheduler::admit(double now) {
  if (options_.policy == Policy::batch) {
    const std::optional<double> closing = deadline();
    if (!closing || (now < *closing && std::ssize(waiting_) < options_.max_batch)) return;
  }
  const auto wanted = [&](const Tracked& tracked) {
    return std::min(tracked.pending(), options_.chunk);
  };
  int64_t left = budget();
  for (const auto& entry : running_) left -= wanted(*entry.second);
  std::vector<int64_t> claimed;
  while (left > 0 && !waiting_.empty() && std::ssize(running_) < options_.max_batch) {
    Tracked& tracked = unfinished_.at(*waiting_.begin());
    if (!claim_pages(tracked, claimed) || !start(tracked)) return;
    left -= wanted(tracked);
  }
}

// For whole prompts, or prefills would preempt each other. Outputs have no known length.
// The first claim of a step also counts the running requests in.
bool Scheduler::claim_pages(const Tracked& tracked, std::vector<int64_t>& claimed) const {
  std::vector<int64_t> lengths{tracked.known_tokens()};
  if (claimed.empty()) {
    for (const auto& entry : running_) lengths.push_back(entry.second->known_tokens());
  }
  return caches_.claim(lengths, options_.largest_chunk(), claimed);
}

bool Scheduler::start(Tracked& tracked) {
  const Request& request = tracked.request;
  const Session none;
  const Session& session = request.session ? sessions_.at(*request.session) : none;
  const auto cached =
      caches_.try_start(request.id, {request.prompt_tokens, request.prefix_ids, session.last_turn});
  if (!cached) return false;
  tracked.cached = *cached;
  if (tracked.result.preemptions == 0) {
    tracked.result.reused_tokens = *cached;
    tracked.once_cached = std::min(session.last_length, request.prompt_tokens - 1);
  }
  waiting_.erase(tracked.ticket);
  running_[tracked.ticket] = &tracked;
  return true;
}

int64_t Scheduler::budget() const {
  return options_.policy == Policy::inflight ? options_.token_budget : max_position;
}

// Decode steps get the budget first, so that a long prompt does not stall them.
void Scheduler::plan() {
  step_.work.clear();
  step_.yielding.clear();
  stepping_.clear();
  int64_t left = budget();
  for (const bool decoding : {true, false}) {
    for (const auto& entry : running_) {
      Tracked& tracked = *entry.second;
      if (left == 0 || (tracked.pending() == 1) != decoding) continue;
      const int64_t count = std::min({tracked.pending(), options_.chunk, left});
      left -= count;
      step_.work.push_back({tracked.request.id, count, tracked.cached, count});
      stepping_.push_back(&tracked);
      if (count == tracked.pending() && tracked.request.max_new_tokens > 0) {
        step_.yielding.push_back(tracked.request.id);
      }
    }
  }
}

RequestId Scheduler::preempt_youngest() {
  Tracked& tracked = *running_.rbegin()->second;
  tracked.once_cached = std::max(tracked.once_cached, std::exchange(tracked.cached, 0));
  ++tracked.result.preemptions;
  running_.erase(tracked.ticket);
  waiting_.insert(tracked.ticket);
  return tracked.request.id;
}

void Scheduler::finish(Tracked& tracked) {
  const Request& request = tracked.request;
  if (request.session || !request.prefix_ids.empty()) {
    caches_.pause(request.id);
  } else {
    caches_.release(request.id);
  }
  if (request.session) {
    Session& session = sessions_.at(*request.session);
    session.last_turn = request.id;
    session.last_length = tracked.cached;
    session.turns.pop_front();
    if (!session.turns.empty()) waiting_.insert(session.turns.front());
  }
  const Ticket ticket = tracked.ticket;
  results_[ticket] = std::move(tracked.result);
  running_.erase(ticket);
  unfinished_.erase(ticket);
}

}  // namespace attnlab

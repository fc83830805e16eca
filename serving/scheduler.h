// Decides which requests run in each step. It has no clock and no kernel: the caller tells the time
// and runs the steps. One thread drives it. docs/serving.md gives the rules.
//
//   scheduler.submit(request);
//   while (!scheduler.is_done()) {
//     const Step& step = scheduler.next(now);    // if empty, wait until scheduler.deadline()
//     for (Executor& layer : layers) layer.run(step.work, tokens);
//     scheduler.complete(those of step.yielding whose new token is their end token);
//   }
#pragma once

#include <deque>
#include <map>
#include <set>
#include <unordered_set>

#include "core/cache/cache_set.h"
#include "core/support/option.h"

namespace attnlab {

enum class Policy {
  single,    ///< one request at a time
  batch,     ///< a batch closes when it is full or has waited long enough, and runs to its end
  inflight,  ///< requests join and leave at every step
};

void from_text(std::string_view text, Policy& value);
std::string to_text(Policy value);

struct SchedulerOptions {
  Policy policy = Policy::inflight;
  int64_t max_batch = 32;
  Duration batch_timeout{0.05};  ///< for Policy::batch
  int64_t token_budget = 2048;   ///< of a step, for Policy::inflight
  int64_t chunk = 512;           ///< the most tokens of one request in a step

  /// The chunk, as far as the budget lets it be.
  int64_t largest_chunk() const;
};

/// Throws BadInput.
void validate(const SchedulerOptions& options);

/// Longer requests are refused.
inline constexpr int64_t max_request_tokens = int64_t{1} << 24;

struct Request {
  RequestId id = 0;    ///< never used twice; it names the request's cache too
  double arrival = 0;  ///< in seconds on the caller's clock
  int64_t prompt_tokens = 0;
  int64_t max_new_tokens = 0;
  /// A session's requests run one after another. Each prompt repeats the prompt and the output of
  /// the one before, as far as it goes.
  std::optional<int64_t> session;
  PrefixIds prefix_ids;  ///< the prompt's content, if it may share a prefix with others

  /// The last token is never fed back, so it has no key.
  int64_t most_keys() const { return prompt_tokens + std::max<int64_t>(0, max_new_tokens - 1); }
};

struct Result {
  RequestId id = 0;
  std::optional<std::string> refusal;
  int64_t generated_tokens = 0;
  int64_t reused_tokens = 0;      ///< found cached when it first ran
  int64_t recomputed_tokens = 0;  ///< after its preemption, or the loss of its session's cache
  int64_t preemptions = 0;
};

struct Step {
  /// Positions count through the prompt and on through the generated tokens.
  std::vector<Work> work;
  /// The requests whose last query in `work` gives a new token.
  std::vector<RequestId> yielding;
};

class Scheduler {
 public:
  /// `caches` must outlive the scheduler, and have no other user.
  Scheduler(const SchedulerOptions& options, CacheSet& caches);

  /// Requests are served in the order of these calls. Throws BadInput for an id that was used.
  void submit(Request request);

  /// A step that fits in every layer; empty if nothing can run at `now`. Unless it is empty,
  /// complete must follow.
  const Step& next(double now);
  /// The step has run. `ended` are those of its yielding requests that gave their end token.
  void complete(std::span<const RequestId> ended = {});

  /// When the open batch closes if nothing else arrives; absent if none is open.
  std::optional<double> deadline() const;
  bool is_done() const { return unfinished_.empty(); }

  /// In the order of submission: a result waits for those of all earlier requests.
  std::vector<Result> take_results();

 private:
  using Ticket = int64_t;  ///< the place in the order of submission

  /// A request from its submission to its end.
  struct Tracked {
    Request request;
    Result result;
    Ticket ticket = 0;
    int64_t cached = 0;
    int64_t once_cached = 0;  ///< keys below this are computed for the second time

    int64_t known_tokens() const { return request.prompt_tokens + result.generated_tokens; }
    int64_t pending() const { return known_tokens() - cached; }
  };

  struct Session {
    std::deque<Ticket> turns;  ///< unfinished; only the first is waiting or running
    std::optional<RequestId> last_turn;
    int64_t last_length = 0;
  };

  std::optional<std::string> refusal(const Request& request) const;
  void admit(double now);
  bool claim_pages(const Tracked& tracked, std::vector<int64_t>& claimed) const;
  bool start(Tracked& tracked);
  int64_t budget() const;
  void plan();
  /// Returns the request, whose cache the caller must release.
  RequestId preempt_youngest();
  void finish(Tracked& tracked);

  SchedulerOptions options_;
  CacheSet& caches_;
  std::unordered_map<Ticket, Tracked> unfinished_;
  std::unordered_map<int64_t, Session> sessions_;
  std::unordered_set<RequestId> used_ids_;
  std::set<Ticket> waiting_;
  std::map<Ticket, Tracked*> running_;
  std::map<Ticket, Result> results_;
  Ticket submitted_ = 0;
  Ticket returned_ = 0;
  Step step_;
  std::vector<Tracked*> stepping_;  ///< the request of each Work
};

}  // namespace attnlab

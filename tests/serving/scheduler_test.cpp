#include "serving/scheduler.h"

#include "core/support/random.h"
#include "tests/serving/checksum_model.h"
#include "tests/support/assertions.h"

namespace attnlab {
namespace {

using testing::ElementsAre;
using testing::Field;

/// Steps with no model behind them.
struct DryServer {
  explicit DryServer(const SchedulerOptions& options, int64_t pages = 100,
                     const CacheSetOptions& limits = {})
      : cache({}, {.page_size = 4}, {.pages = pages}),
        caches({&cache}, limits),
        scheduler(options, caches) {}

  /// "request:tokens ..."
  std::string step(double now = 0, const std::vector<RequestId>& ended = {}) {
    const std::vector<Work> work = scheduler.next(now).work;
    cache.run(work);
    scheduler.complete(ended);
    std::string text;
    for (const Work& each : work) {
      text += fmt::format("{}{}:{}", text.empty() ? "" : " ", each.request, each.q_len);
    }
    return text;
  }

  std::vector<std::string> drain() {
    std::vector<std::string> steps;
    while (!scheduler.is_done()) steps.push_back(step(1e9));
    return steps;
  }

  DryCache cache;
  CacheSet caches;
  Scheduler scheduler;
};

TEST(Scheduler, SingleRunsOneRequestAtATime) {
  DryServer server({.policy = Policy::single, .chunk = 4});
  server.scheduler.submit({0, 0, 6, 2});
  server.scheduler.submit({1, 0, 3, 1});
  EXPECT_THAT(server.drain(), ElementsAre("0:4", "0:2", "0:1", "1:3"));
}

TEST(Scheduler, BatchClosesWhenFullOrAtItsTimeoutAndTakesNoLatecomer) {
  DryServer server({.policy = Policy::batch, .max_batch = 2, .batch_timeout = {1}});
  server.scheduler.submit({0, 5, 3, 1});
  EXPECT_EQ(server.step(5.5), "");
  EXPECT_EQ(server.scheduler.deadline(), 6);
  server.scheduler.submit({1, 5.5, 2, 2});
  server.scheduler.submit({2, 5.5, 4, 1});
  EXPECT_EQ(server.step(5.5), "0:3 1:2");
  EXPECT_EQ(server.caches.resident(), 1);
  EXPECT_EQ(server.step(5.6), "1:1");
  EXPECT_EQ(server.step(6.4), "");
  EXPECT_EQ(server.step(6.5), "2:4");
}

TEST(Scheduler, InflightServesDecodingFirstWithinItsBudget) {
  DryServer server({.token_budget = 6, .chunk = 4});
  server.scheduler.submit({0, 0, 14, 1});
  server.scheduler.submit({1, 0, 2, 3});
  server.scheduler.submit({2, 0, 3, 1});
  EXPECT_THAT(server.drain(), ElementsAre("0:4 1:2", "1:1 0:4 2:1", "1:1 0:4 2:1", "2:1 0:2"));
}

TEST(Scheduler, EndTokenFreesTheSlotAtOnceAndResultsComeInOrder) {
  DryServer server({.max_batch = 2});
  for (const RequestId id : {30, 20, 10}) server.scheduler.submit({id, 0, 2, 3});
  EXPECT_EQ(server.step(0, {20}), "30:2 20:2");
  EXPECT_EQ(server.step(), "30:1 10:2");
  EXPECT_THAT(server.scheduler.take_results(), ElementsAre());
  server.drain();
  const auto result = [](RequestId id, int64_t tokens) {
    return AllOf(Field(&Result::id, id), Field(&Result::generated_tokens, tokens));
  };
  EXPECT_THAT(server.scheduler.take_results(),
              ElementsAre(result(30, 3), result(20, 1), result(10, 3)));
  EXPECT_THROWS(BadInput, server.step(0, {10}), "no new token");
}

TEST(Scheduler, PreemptsTheYoungestAndRecomputesIt) {
  DryServer server({}, 3);
  server.scheduler.submit({0, 0, 4, 3});
  server.scheduler.submit({1, 0, 4, 3});
  EXPECT_THAT(server.drain(), ElementsAre("0:4 1:4", "0:1", "0:1", "1:5", "1:1"));
  const Result second = server.scheduler.take_results().at(1);
  EXPECT_EQ(second.preemptions, 1);
  EXPECT_EQ(second.recomputed_tokens, 4);
}

TEST(Scheduler, PreemptsNoMoreThanAStepNeeds) {
  // Six full pages, and each request wants another. Three must go, for their pages and their wants.
  DryServer server({}, 6);
  for (RequestId id = 0; id < 6; ++id) server.scheduler.submit({id, 0, 4, 2});
  EXPECT_THAT(server.drain(), ElementsAre("0:4 1:4 2:4 3:4 4:4 5:4", "0:1 1:1 2:1", "3:5 4:5 5:5"));
}

TEST(Scheduler, AdmitsOnlyThePromptsThatFitBesideTheRunningAndEachOther) {
  DryServer server({}, 6);
  server.scheduler.submit({0, 0, 5, 2});
  EXPECT_EQ(server.step(), "0:5");
  for (RequestId id = 1; id < 4; ++id) server.scheduler.submit({id, 0, 8, 1});
  EXPECT_THAT(server.drain(), ElementsAre("0:1 1:8 2:8", "3:8"));
}

TEST(Scheduler, SmallRequestsDoNotOvertakeALargeOne) {
  DryServer server({}, 4);
  server.scheduler.submit({0, 0, 2, 2});
  server.scheduler.submit({1, 0, 16, 1});
  server.scheduler.submit({2, 0, 2, 1});
  EXPECT_THAT(server.drain(), ElementsAre("0:2", "0:1", "1:16", "2:2"));
}

TEST(Scheduler, RefusesWhatCanNeverFitAndServesTheRest) {
  DryServer server({}, 2);
  server.scheduler.submit({0, 0, 7, 3});
  server.scheduler.submit({1, 0, 0, 3});
  server.scheduler.submit({2, 0, 7, 2});
  server.scheduler.submit({3, 0, 5, 0});
  EXPECT_THAT(server.drain(), ElementsAre("2:7", "2:1", "3:5"));
  const std::vector<Result> results = server.scheduler.take_results();
  EXPECT_EQ(results[0].refusal, "its 9 keys need 3 pages of 4 tokens, but the whole cache has 2");
  EXPECT_EQ(results[1].refusal, "its prompt is empty");
  EXPECT_EQ(results[3].generated_tokens, 0);
}

TEST(Scheduler, RefusesAnIdWhoseKeysMayStillBeCached) {
  DryServer server({});
  server.scheduler.submit(
      {.id = 7, .prompt_tokens = 3, .max_new_tokens = 1, .prefix_ids = {1, 2, 3}});
  server.drain();
  EXPECT_THROWS(BadInput, server.scheduler.submit({7, 0, 5, 1}), "request 7 was submitted before");
  EXPECT_TRUE(server.scheduler.is_done());
}

TEST(Scheduler, SessionIsPrefilledAgainOnlyIfItsCacheWasEvicted) {
  const auto third_result = [](int64_t max_caches) {
    DryServer server({}, 100, {max_caches});
    server.scheduler.submit({0, 0, 10, 3, 7});
    server.scheduler.submit({1, 0, 10, 3, 8});
    server.scheduler.submit({2, 0, 20, 3, 7});
    server.drain();
    const Result result = server.scheduler.take_results().at(2);
    return std::pair(result.reused_tokens, result.recomputed_tokens);
  };
  EXPECT_THAT(third_result(2), testing::Pair(12, 0));
  EXPECT_THAT(third_result(1), testing::Pair(0, 12));
}

/// Generates as a real model does: each token follows from the attention of both layers, and some
/// tokens end the request. A third of the prompts share prefixes and a third continue sessions.
class Generation {
 public:
  Generation(Policy policy, const CacheOptions& cache, int64_t max_caches)
      : model_({{.window = 9, .sink_tokens = 2}, {}}, cache,
               {.requests = 3, .length = 64, .chunk = 5, .pages = 18}),
        caches_(model_.layers(), {max_caches}),
        scheduler_({policy, 4, {2}, 8, 5}, caches_) {}

  std::vector<Result> serve() {
    for (double now = 0; std::ssize(alone_) < requests || !scheduler_.is_done(); ++now) {
      if (std::ssize(alone_) < requests && random_.below(3) == 0) submit(now);
      const Step& step = scheduler_.next(now);
      if (step.work.empty()) continue;
      const std::map<RequestId, float> outputs = model_.run(step.work, texts_);
      std::vector<RequestId> ended;
      for (const RequestId request : step.yielding) {
        if (!generate(texts_.of[request], outputs.at(request))) ended.push_back(request);
      }
      scheduler_.complete(ended);
    }
    EXPECT_EQ(texts_.of, alone_);
    for (RequestId request = 0; request < requests; ++request) caches_.release(request);
    EXPECT_TRUE(model_.holds_no_page());
    return scheduler_.take_results();
  }

  int64_t evictions() const { return caches_.evictions(); }

  static constexpr int64_t requests = 60;

 private:
  /// False after an end token.
  static bool generate(TokenValues& text, float output) {
    text.push_back(std::fmod(output, 251.0F));
    return text.back() > 10;
  }

  void submit(double now) {
    Request request{.id = std::ssize(alone_), .arrival = now, .max_new_tokens = random_.below(20)};
    TokenValues text;
    if (request.id % 3 == 0) {
      for (int64_t left = random_.below(18); left > 0; --left) text.push_back(std::ssize(text));
    } else if (request.id % 3 == 1) {
      request.session = random_.below(3);
      text = sessions_[*request.session];
      text.resize(std::min<size_t>(text.size(), 30));
    }
    // A session's prompt may only grow past the whole of its history.
    const bool grows = !request.session || text.size() < 30;
    for (int64_t left = grows ? 1 + random_.below(10) : 0; left > 0; --left) {
      text.push_back(static_cast<float>(random_.below(256)));
    }
    request.prompt_tokens = std::ssize(text);
    if (request.id % 3 == 0) request.prefix_ids.assign(text.begin(), text.end());
    texts_.of[request.id] = text;

    int64_t left = request.max_new_tokens;
    while (left > 0 && generate(text, model_.alone(text))) --left;
    alone_[request.id] = text;
    if (request.session) sessions_[*request.session] = text;
    scheduler_.submit(std::move(request));
  }

  ChecksumModel model_;
  CacheSet caches_;
  Scheduler scheduler_;
  Random random_{3};
  Texts texts_;
  std::map<RequestId, TokenValues> alone_;
  std::map<int64_t, TokenValues> sessions_;
};

TEST(Scheduler, EveryRequestGeneratesWhatItDoesAloneUnderEveryPolicyAndCache) {
  for (const Policy policy : {Policy::single, Policy::batch, Policy::inflight}) {
    for (const CacheKind kind : {CacheKind::paged, CacheKind::contiguous, CacheKind::rotating}) {
      std::map<std::string, int64_t> totals;
      for (const int64_t max_caches : {1, 2, 6}) {
        SCOPED_TRACE(fmt::format("{}, cache {}, at most {}", to_text(policy),
                                 static_cast<int>(kind), max_caches));
        Generation generation(policy, {.kind = kind, .page_size = 4, .audit = true}, max_caches);
        const std::vector<Result> results = generation.serve();
        ASSERT_EQ(std::ssize(results), Generation::requests);
        for (const Result& result : results) {
          EXPECT_EQ(result.id, &result - results.data());
          totals["reused"] += result.reused_tokens;
          totals["recomputed"] += result.recomputed_tokens;
          totals["preempted"] += result.preemptions;
        }
        EXPECT_GT(generation.evictions(), 0);
      }
      EXPECT_GT(totals["reused"], 0);
      EXPECT_GT(totals["recomputed"], 0);
      EXPECT_EQ(totals["preempted"] > 0, kind == CacheKind::paged && policy != Policy::single);
    }
  }
}

}  // namespace
}  // namespace attnlab

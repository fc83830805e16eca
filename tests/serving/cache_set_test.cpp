#include <numeric>
#include <set>

#include "core/support/random.h"
#include "tests/serving/checksum_model.h"
#include "tests/support/assertions.h"

namespace attnlab {
namespace {

const Spec sliding{.window = 6, .sink_tokens = 1};

/// A set of caches whose every output is checked against the request alone.
struct Rig {
  Rig(std::vector<Spec> specs, const CacheOptions& cache, const Capacity& capacity,
      const CacheSetOptions& options = {})
      : model(std::move(specs), cache, capacity), caches(model.layers(), options) {}

  /// Makes `count` new tokens follow what is cached.
  Work write(RequestId request, int64_t count) {
    TokenValues& text = texts.of[request];
    text.resize(caches.length(request));
    while (count-- > 0) text.push_back(static_cast<float>(random.below(256)));
    const int64_t added = std::ssize(text) - caches.length(request);
    return {request, added, caches.length(request), added};
  }

  void run(const std::vector<Work>& step) {
    caches.run(step, [&] { model.run(step, texts); });
  }

  void advance(RequestId request, int64_t count) { run({write(request, count)}); }

  /// Starts a request, prefills what is not cached of its prompt, and tells how much was.
  int64_t prefill(RequestId request, const PrefixIds& prompt,
                  std::optional<RequestId> continues = std::nullopt) {
    texts.of[request].assign(prompt.begin(), prompt.end());
    const int64_t cached = caches.start(request, {std::ssize(prompt), prompt, continues});
    for (int64_t done = cached; done < std::ssize(prompt); ++done) run({{request, 1, done, 1}});
    return cached;
  }

  void fork(RequestId parent, RequestId child) {
    caches.fork(parent, child);
    texts.of[child] = texts.of[parent];
  }

  int64_t used_pages() const {
    const PageMap& pages = model.layers().front()->pages();
    return pages.total_pages() - pages.free_pages();
  }

  ChecksumModel model;
  CacheSet caches;
  Texts texts;
  Random random{1};
};

PrefixIds counting(int64_t count, const PrefixIds& tail = {}) {
  PrefixIds tokens(count);
  std::iota(tokens.begin(), tokens.end(), 1);
  tokens.insert(tokens.end(), tail.begin(), tail.end());
  return tokens;
}

TEST(CacheSet, EvictsTheLeastRecentlyUsedIdleCache) {
  Rig rig({{}}, {.page_size = 4}, {.pages = 20}, {.max_caches = 2});
  for (const RequestId request : {0, 1, 0, 2}) {
    rig.caches.start(request);
    rig.advance(request, 3);
    rig.caches.pause(request);
  }
  EXPECT_EQ(rig.caches.evictions(), 1);
  EXPECT_EQ(rig.caches.try_start(0), 6);
  EXPECT_EQ(rig.caches.try_start(1), 0);
  rig.run({{1, 3, 0, 3}});  // the same tokens again
}

TEST(CacheSet, NeverEvictsARunningRequest) {
  Rig rig({{}}, {.page_size = 4}, {.pages = 3}, {.max_caches = 2});
  rig.caches.start(0);
  rig.caches.start(1);
  rig.run({rig.write(0, 8), rig.write(1, 4)});
  EXPECT_EQ(rig.caches.try_start(2), std::nullopt);
  EXPECT_EQ(rig.caches.try_start(0), std::nullopt);
  EXPECT_THROWS(CacheFull, rig.fork(0, 2), "all 2 caches are running");
  EXPECT_THROWS(CacheFull, rig.advance(1, 1), "does not fit");
  rig.caches.pause(0);
  EXPECT_THROWS(BadInput, rig.advance(0, 1), "not running");
  rig.advance(1, 1);
  EXPECT_EQ(rig.caches.length(0), 0);
}

TEST(CacheSet, ForkSharesPagesUntilOneSideWrites) {
  Rig rig({{}}, {.page_size = 4, .audit = true}, {.pages = 3});
  rig.caches.start(0);
  rig.advance(0, 7);
  rig.fork(0, 1);
  EXPECT_EQ(rig.used_pages(), 2);
  rig.run({rig.write(0, 1), rig.write(1, 1)});  // only one of them needs a copy
  EXPECT_EQ(rig.used_pages(), 3);
  rig.caches.release(0);
  rig.advance(1, 2);
}

TEST(CacheSet, RollbackIntoASharedPageLeavesTheOtherOwnerAlone) {
  Rig rig({{}}, {.page_size = 4, .audit = true}, {.pages = 6});
  rig.caches.start(0);
  rig.advance(0, 8);
  rig.fork(0, 1);
  rig.caches.rollback(1, 6);
  rig.advance(1, 3);
  rig.advance(0, 1);
}

TEST(CacheSet, RollbackWorksAfterARingWrapsOrIsRefused) {
  Rig rig({{.window = 4}}, {.kind = CacheKind::rotating, .page_size = 1},
          {.length = 100, .chunk = 2});
  rig.caches.start(0);
  for (int round = 0; round < 20; ++round) {
    rig.advance(0, 2);
    rig.caches.rollback(0, 1);
  }
  EXPECT_EQ(rig.caches.length(0), 20);
  rig.caches.rollback(0, 2);  // the ring of 6 still has keys 15..20
  EXPECT_THROWS(CacheFull, rig.caches.rollback(0, 1), "cannot resume at 17");
  EXPECT_THROWS(BadInput, rig.caches.rollback(0, 19), "at most 18");
  rig.advance(0, 2);
}

TEST(CacheSet, RollbackThatOneLayerRefusesChangesNoLayer) {
  Rig rig({{}, sliding}, {.page_size = 2}, {.pages = 40});
  rig.caches.start(0);
  rig.advance(0, 20);
  EXPECT_THROWS(CacheFull, rig.caches.rollback(0, 5), "dropped");
  rig.caches.keep(0, 5);
  rig.advance(0, 10);
  rig.caches.rollback(0, 5);
  rig.advance(0, 1);
}

TEST(CacheSet, ReusesTheLongestPrefixButNeverTheLastToken) {
  Rig rig({{}, sliding}, {.page_size = 4, .audit = true}, {.pages = 40});
  EXPECT_EQ(rig.prefill(0, counting(30)), 0);
  EXPECT_EQ(rig.prefill(1, counting(14, {99, 98, 97})), 14);  // far left of request 0's window
  EXPECT_EQ(rig.prefill(2, counting(14, {99, 98, 50})), 16);
  EXPECT_EQ(rig.prefill(3, counting(30)), 29);
  EXPECT_EQ(rig.prefill(4, {7, 2, 3}), 0);
}

TEST(CacheSet, DoesNotReuseAPrefixWhoseWindowIsGone) {
  Rig ring({sliding}, {.kind = CacheKind::rotating, .page_size = 2}, {.requests = 3, .length = 40});
  ring.prefill(0, counting(30));
  EXPECT_EQ(ring.prefill(1, counting(14, {99})), 0);
  EXPECT_EQ(ring.prefill(2, counting(29, {99, 98})), 29);

  Rig tight({sliding}, {.page_size = 2}, {.pages = 12});
  tight.prefill(0, counting(30));
  EXPECT_EQ(tight.prefill(1, counting(14, {99})), 0);
}

TEST(CacheSet, PrefixSurvivesTheEvictionOfItsOwnerFromAFullPool) {
  for (const int64_t max_caches : {1, 2}) {
    Rig rig({{}}, {.page_size = 4, .audit = true}, {.pages = 4}, {max_caches});
    rig.prefill(0, counting(16));
    rig.caches.pause(0);
    EXPECT_EQ(rig.prefill(1, counting(9, {90, 91, 92, 93, 94})), 9);
    EXPECT_EQ(rig.caches.evictions(), 1);
  }
}

TEST(CacheSet, RolledBackTokensAreNoLongerAPrefix) {
  Rig rig({{}}, {.page_size = 4}, {.pages = 20});
  rig.prefill(0, counting(10));
  rig.caches.rollback(0, 4);
  rig.advance(0, 4);
  EXPECT_EQ(rig.prefill(1, counting(12)), 6);
}

TEST(CacheSet, NextTurnTakesItsSessionsCacheOver) {
  Rig rig({{}}, {.kind = CacheKind::contiguous}, {.requests = 1, .length = 20});
  rig.prefill(0, counting(10));
  rig.caches.pause(0);
  EXPECT_EQ(rig.prefill(1, counting(15), 0), 10);
  EXPECT_EQ(rig.caches.resident(), 1);
  EXPECT_EQ(rig.caches.evictions(), 0);
}

/// Random operations on eight requests, with room for five of them.
class Churn {
 public:
  explicit Churn(const CacheOptions& cache)
      : rig_({sliding, {}}, cache, {.requests = 4, .length = longest, .chunk = 4, .pages = 18},
             {.max_caches = 5}) {}

  void operate() try {
    const RequestId request = rig_.random.below(requests);
    const RequestId other = (request + 1 + rig_.random.below(requests - 1)) % requests;
    const int64_t choice = rig_.random.below(16);
    if (!running_.contains(request)) return start(request);
    if (choice < 2 || rig_.caches.length(request) > longest - 4) return stop(request, true);
    if (choice < 4) return stop(request, false);
    if (choice < 6) return fork(request, other);
    if (choice < 9) return rollback(request);
    if (choice < 10) return rig_.caches.keep(request, rig_.random.below(6));
    step(request, other);
  } catch (const CacheFull&) {
    ++done["refusal"];
  }

  bool leaks() {
    for (RequestId request = 0; request < requests; ++request) stop(request, true);
    return !rig_.model.holds_no_page();
  }

  int64_t resident() const { return rig_.caches.resident(); }

  std::map<std::string, int64_t> done;

 private:
  static constexpr int64_t requests = 8;
  static constexpr int64_t longest = 40;

  /// Prompts share their beginnings.
  void start(RequestId request) {
    const bool resumes = rig_.caches.length(request) > 0;
    if (!resumes) rig_.caches.release(request);
    const PrefixIds prompt = counting(rig_.random.below(20), {rig_.random.below(256)});
    const auto cached = rig_.caches.try_start(request, {std::ssize(prompt), prompt});
    if (!cached) return;
    running_.insert(request);
    if (resumes) return;
    done["prefix"] += *cached > 0 ? 1 : 0;
    rig_.texts.of[request].assign(prompt.begin(), prompt.end());
    try {
      for (int64_t at = *cached; at < std::ssize(prompt); at += 4) {
        const int64_t count = std::min<int64_t>(4, std::ssize(prompt) - at);
        rig_.run({{request, count, at, count}});
      }
    } catch (const CacheFull&) {  // other tokens must not follow half a prompt
      stop(request, true);
    }
  }

  void stop(RequestId request, bool for_good) {
    running_.erase(request);
    for_good ? rig_.caches.release(request) : rig_.caches.pause(request);
  }

  void fork(RequestId parent, RequestId child) {
    stop(child, true);
    rig_.fork(parent, child);
    running_.insert(child);
    ++done["fork"];
  }

  void rollback(RequestId request) {
    const int64_t most = std::min<int64_t>(rig_.caches.length(request), 8);
    rig_.caches.rollback(request, rig_.random.below(most + 1));
    ++done["rollback"];
  }

  void step(RequestId request, RequestId other) {
    std::vector<Work> batch{rig_.write(request, 1 + rig_.random.below(4))};
    if (running_.contains(other) && rig_.caches.length(other) < longest) {
      batch.push_back(rig_.write(other, 1));
    }
    rig_.run(batch);
    ++done["step"];
  }

  Rig rig_;
  std::set<RequestId> running_;
};

TEST(CacheSet, NoOutputChangesAndNoPageLeaksOverAHundredThousandRandomOperations) {
  const std::vector<CacheOptions> caches{
      {.page_size = 3},
      {.layout = Layout::fused, .page_size = 4, .audit = true},
      {.kind = CacheKind::contiguous, .page_size = 5},
      {.kind = CacheKind::rotating, .page_size = 2},
      {.kind = CacheKind::rotating, .page_size = 1, .audit = true}};
  for (const CacheOptions& cache : caches) {
    Churn churn(cache);
    for (int operation = 1; operation <= 20'000; ++operation) {
      churn.operate();
      ASSERT_FALSE(HasFailure()) << "operation " << operation << ", page " << cache.page_size;
      ASSERT_LE(churn.resident(), 5);
      ASSERT_FALSE(operation % 2000 == 0 && churn.leaks());
    }
    for (const char* kind : {"step", "fork", "rollback", "prefix", "refusal"}) {
      EXPECT_GT(churn.done[kind], 100) << kind << ", page " << cache.page_size;
    }
  }
}

}  // namespace
}  // namespace attnlab

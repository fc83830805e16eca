// A program of its own that needs only core, so that ThreadSanitizer's build is quick.
#include <atomic>
#include <future>
#include <thread>

#include "core/support/parallel_for.h"
#include "core/support/random.h"
#include "tests/serving/checksum_model.h"

namespace attnlab {
namespace {

constexpr int64_t max_caches = 3;

/// One thread's conversations. It forks, rolls back and shares a prefix with all the others.
class Client {
 public:
  Client(ChecksumModel& model, CacheSet& caches, int64_t number)
      : model_(model), caches_(caches), request_(2 * number), random_{number} {}

  void converse(std::atomic<int64_t>& running) {
    const PrefixIds prompt{1, 2, 3, 4, 5, 6, 7, random_.below(256)};
    TokenValues& text = texts_.of[request_] = {prompt.begin(), prompt.end()};
    for (int turn = 0; turn < 4; ++turn) {
      const int64_t cached = caches_.start(request_, {std::ssize(prompt), prompt});
      EXPECT_LE(++running, max_caches);
      text.push_back(static_cast<float>(random_.below(256)));
      run(request_, cached);
      speculate();
      --running;
      caches_.pause(request_);
      std::this_thread::yield();
    }
    caches_.release(request_);
  }

 private:
  void run(RequestId request, int64_t cached) {
    const int64_t count = std::ssize(texts_.of[request]) - cached;
    const std::vector<Work> step{{request, count, cached, count}};
    caches_.run(step, [&] { model_.run(step, texts_); });
  }

  void speculate() {
    const RequestId draft = request_ + 1;
    try {
      caches_.fork(request_, draft);
    } catch (const CacheFull&) {  // every cache is running
      return;
    }
    texts_.of[draft] = texts_.of[request_];
    texts_.of[draft].back() = 255;
    caches_.rollback(draft, 1);
    run(draft, caches_.length(draft));
    caches_.release(draft);
  }

  ChecksumModel& model_;
  CacheSet& caches_;
  RequestId request_;
  Random random_;
  Texts texts_;
};

TEST(Threads, ClientsOfABoundedSetGetTheirOutputsAlone) {
  ChecksumModel model({{}, {.window = 5}}, {.page_size = 3}, {.pages = 40});
  CacheSet caches(model.layers(), {max_caches});
  std::atomic<int64_t> running = 0;
  std::vector<std::thread> threads;
  for (int64_t number = 0; number < 8; ++number) {
    threads.emplace_back([&, number] {
      Client client(model, caches, number);
      for (int conversation = 0; conversation < 50; ++conversation) client.converse(running);
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(caches.resident(), 0);
  EXPECT_TRUE(model.holds_no_page());
}

TEST(Threads, NewRequestWaitsWhileAllAreRunning) {
  DryCache layer({}, {}, {.pages = 4});
  CacheSet caches({&layer}, {.max_caches = 1});
  caches.start(0);
  std::future<int64_t> second = std::async(std::launch::async, [&] { return caches.start(1); });
  EXPECT_EQ(second.wait_for(std::chrono::milliseconds(50)), std::future_status::timeout);
  caches.pause(0);
  EXPECT_EQ(second.get(), 0);
  EXPECT_EQ(caches.evictions(), 1);
}

TEST(Threads, ParallelForGivesEachIndexToOneThread) {
  std::vector<int> visits(1000);
  parallel_for(std::ssize(visits), 4, [&](int64_t index, int /*thread*/) { ++visits[index]; });
  EXPECT_EQ(visits, std::vector<int>(1000, 1));
}

TEST(Threads, ShortAndNestedLoopsOfSeveralCallersAllFinish) {
  const auto run_loops = [] {
    for (int loop = 0; loop < 2000; ++loop) {
      const int threads = 1 + loop % 4;
      std::atomic<int> calls = 0;
      parallel_for(5, threads, [&](int64_t, int thread) {
        EXPECT_LT(thread, threads);
        parallel_for(2, 2, [&](int64_t, int inner) {
          EXPECT_LT(inner, threads == 1 ? 2 : 1);
          ++calls;
        });
      });
      ASSERT_EQ(calls, 10);
    }
  };
  const std::jthread other(run_loops);
  run_loops();
}

}  // namespace
}  // namespace attnlab

#include "core/support/parallel_for.h"

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "tests/support/assertions.h"

namespace attnlab {
namespace {

TEST(ParallelFor, CallsEachIndexOnceOnAThreadInRange) {
  std::vector<int> calls(1000);
  parallel_for(1000, 3, [&](int64_t index, int thread) { calls[index] += thread < 3 ? 1 : 100; });
  EXPECT_THAT(calls, testing::Each(1));
}

TEST(ParallelFor, WorksInAForkedChild) {
  const auto count_calls = [] {
    std::atomic<int> calls = 0;
    parallel_for(100, 2, [&](int64_t, int) { ++calls; });
    return calls.load();
  };
  ASSERT_EQ(count_calls(), 100);
  const pid_t child = fork();
  if (child == 0) alarm(60), _exit(count_calls());
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_TRUE(WIFEXITED(status) && WEXITSTATUS(status) == 100);
  EXPECT_EQ(count_calls(), 100);
}

TEST(ParallelFor, DoesNotWaitForAHelperThatCannotRun) {
  static std::atomic<bool> is_stopped;
  std::atomic<pthread_t> helper{};
  parallel_for(2, 2, [&](int64_t, int thread) {
    if (thread == 1) helper = pthread_self();
    while (helper == pthread_t{}) std::this_thread::yield();
  });
  std::signal(SIGUSR1, [](int) {
    for (is_stopped = true; is_stopped;) {
    }
  });
  pthread_kill(helper, SIGUSR1);
  while (!is_stopped) std::this_thread::yield();
  std::vector<int> threads(100, -1);
  parallel_for(100, 2, [&](int64_t index, int thread) { threads[index] = thread; });
  is_stopped = false;
  EXPECT_THAT(threads, testing::Each(0));
}

TEST(ParallelFor, CarriesAnExceptionOut) {
  const auto body = [](int64_t index, int) {
    if (index == 7) throw BadInput("seven");
  };
  EXPECT_THROWS(BadInput, parallel_for(100, 2, body), "seven");
}

}  // namespace
}  // namespace attnlab

#include "core/support/parallel_for.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <exception>
#include <optional>
#include <utility>

#include "core/support/thread_team.h"

namespace attnlab {
namespace {

thread_local std::function<void()> poll_interruption;
thread_local std::optional<ThreadTeam> own_team;
thread_local bool is_in_a_loop = false;

// A forked child has none of its parent's helpers. Both start new ones instead.
[[maybe_unused]] const int ends_helpers_before_a_fork = pthread_atfork(
    [] {
      if (!is_in_a_loop) own_team.reset();
    },
    nullptr, nullptr);

/// A loop inside another runs on one thread.
template <class Worker>
void run_on_threads(int threads, Worker worker) {
  if (threads == 1 || is_in_a_loop) return worker(0);
  const auto work = [](void* context, int thread) {
    is_in_a_loop = true;
    (*static_cast<Worker*>(context))(thread);
    is_in_a_loop = false;
  };
  (own_team ? *own_team : own_team.emplace()).run({work, &worker, threads});
}

}  // namespace

InterruptionPoint::InterruptionPoint(std::function<void()> poll)
    : outer_(std::exchange(poll_interruption, std::move(poll))) {}

InterruptionPoint::~InterruptionPoint() { poll_interruption = std::move(outer_); }

int hardware_threads() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
}

void detail::run_loop(std::int64_t count, int threads, ErasedBody call, const void* body) {
  std::atomic<std::int64_t> next = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
  run_on_threads(static_cast<int>(std::clamp<std::int64_t>(count, 1, threads)), [&](int thread) {
    try {
      for (std::int64_t index = next++; index < count && !failed; index = next++) {
        if (thread == 0 && poll_interruption) poll_interruption();
        call(body, index, thread);
      }
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace attnlab

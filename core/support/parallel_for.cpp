#include "core/support/parallel_for.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>
#include <utility>
#include <vector>

// libgomp's synchronisation is invisible to ThreadSanitizer, so that build uses plain threads.
#if defined(_OPENMP) && !defined(__SANITIZE_THREAD__)
#define ATTNLAB_OPENMP
#include <omp.h>
#include <pthread.h>
#endif

namespace attnlab {
namespace {

thread_local std::function<void()> poll_interruption;

#ifdef ATTNLAB_OPENMP
// A forked child would wait for ever for the threads of its parent. Both start new ones instead.
[[maybe_unused]] const int ends_threads_before_a_fork =
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
#endif

template <class Worker>
void run_on_threads(int threads, const Worker& worker) {
#ifdef ATTNLAB_OPENMP
#pragma omp parallel num_threads(threads)
  worker(omp_get_thread_num());
#else
  std::vector<std::thread> others;
  for (int thread = 1; thread < threads; ++thread) others.emplace_back(worker, thread);
  worker(0);
  for (std::thread& other : others) other.join();
#endif
}

}  // namespace

InterruptionPoint::InterruptionPoint(std::function<void()> poll)
    : outer_(std::exchange(poll_interruption, std::move(poll))) {}

InterruptionPoint::~InterruptionPoint() { poll_interruption = std::move(outer_); }

int hardware_threads() {
#ifdef ATTNLAB_OPENMP
  return omp_get_num_procs();
#else
  return std::max(1U, std::thread::hardware_concurrency());
#endif
}

void detail::run_loop(std::int64_t count, int threads, ErasedBody call, const void* body) {
  std::atomic<std::int64_t> next = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
  run_on_threads(count > 1 ? threads : 1, [&](int thread) {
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

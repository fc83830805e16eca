#pragma once

#include <cstdint>
#include <functional>

namespace attnlab {

/// The processors that this process may run on.
int hardware_threads();

/// While it lives, the thread that made it calls `poll` between iterations. What that throws stops
/// the loop.
class InterruptionPoint {
 public:
  explicit InterruptionPoint(std::function<void()> poll);
  InterruptionPoint(const InterruptionPoint&) = delete;
  InterruptionPoint& operator=(const InterruptionPoint&) = delete;
  ~InterruptionPoint();

 private:
  std::function<void()> outer_;
};

namespace detail {
using ErasedBody = void (*)(const void* body, std::int64_t index, int thread);
void run_loop(std::int64_t count, int threads, ErasedBody call, const void* body);
}  // namespace detail

/// Calls body(index, thread) for every index below `count`, with thread < `threads`. Indices are
/// handed out in rising order to whichever thread is free. Allocates nothing once its threads
/// exist. If calls throw, one of their exceptions is rethrown at the end.
template <class Body>
void parallel_for(std::int64_t count, int threads, const Body& body) {
  const auto call = [](const void* erased, std::int64_t index, int thread) {
    (*static_cast<const Body*>(erased))(index, thread);
  };
  detail::run_loop(count, threads, call, &body);
}

}  // namespace attnlab

#include "core/support/thread_team.h"

#include <chrono>

namespace attnlab {
namespace {

/// Falling asleep and waking takes tens of microseconds, which a short wait does better without.
template <class Condition>
void spin_while(const Condition& condition, std::chrono::microseconds longest) {
  const auto end = std::chrono::steady_clock::now() + longest;
  while (condition() && std::chrono::steady_clock::now() < end) {
  }
}

}  // namespace

ThreadTeam::~ThreadTeam() {
  is_ending_ = true;
  ++calls_;
  calls_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadTeam::run(const Task& task) {
  for (int thread = static_cast<int>(helpers_.size()) + 1; thread < task.threads; ++thread)
    helpers_.emplace_back(&ThreadTeam::help, this, thread, calls_.load());
  wanted_ = task.threads;
  task_ = &task;
  ++calls_;
  calls_.notify_all();
  task.work(task.context, 0);

  task_ = nullptr;
  spin_while([&] { return at_work_ > 0; }, std::chrono::microseconds(100));
  for (unsigned left = at_work_; left > 0; left = at_work_) at_work_.wait(left);
}

void ThreadTeam::help(int thread, unsigned seen) {
  const auto is_idle = [&] {
    std::this_thread::yield();
    return calls_ == seen;
  };
  while (!is_ending_) {
    if (thread < wanted_) spin_while(is_idle, std::chrono::microseconds(500));
    calls_.wait(seen);
    seen = calls_;
    if (thread >= wanted_ || task_ == nullptr) continue;
    // Counted before the task is read, so that it cannot end in between.
    ++at_work_;
    if (const Task* task = task_; task != nullptr && thread < task->threads)
      task->work(task->context, thread);
    if (--at_work_ == 0) at_work_.notify_one();
  }
}

}  // namespace attnlab

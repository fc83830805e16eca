// Threads that help one other thread with its loops. That thread never waits for a helper to
// arrive, as it would at an OpenMP barrier: if their processors are taken, it does the work alone.
#pragma once

#include <atomic>
#include <thread>
#include <vector>

namespace attnlab {

class ThreadTeam {
 public:
  struct Task {
    /// Takes work until there is none left, and throws nothing.
    void (*work)(void* context, int thread);
    void* context;
    int threads;
  };

  ThreadTeam() = default;
  ThreadTeam(const ThreadTeam&) = delete;
  ThreadTeam& operator=(const ThreadTeam&) = delete;
  ~ThreadTeam();

  /// Works as thread 0, and returns once the helpers that joined in have finished.
  void run(const Task& task);

 private:
  void help(int thread, unsigned seen);

  std::vector<std::thread> helpers_;
  std::atomic<const Task*> task_ = nullptr;
  std::atomic<unsigned> calls_ = 0;  ///< changes with each task, and at the end
  std::atomic<unsigned> at_work_ = 0;
  std::atomic<int> wanted_ = 0;  ///< the threads of the last task
  std::atomic<bool> is_ending_ = false;
};

}  // namespace attnlab

// The lifecycle of a bounded set of request caches. docs/cache.md gives the rules.
#pragma once

#include <condition_variable>
#include <list>
#include <mutex>

#include "core/cache/cache.h"
#include "core/cache/prefix_index.h"

namespace attnlab {

struct CacheSetOptions {
  std::optional<int64_t> max_caches;
  int64_t block_tokens = 1;  ///< what one id of Prompt::blocks stands for
};

/// What is known of a request's prompt, by which it may reuse keys. It reuses at most all but the
/// last token, whose query has to run.
struct Prompt {
  int64_t tokens = 0;
  PrefixIds blocks;  ///< may be empty
  /// An idle request whose tokens this prompt repeats, as far as both go. Its cache is taken over.
  std::optional<RequestId> continues;
};

/// A request is running, idle or gone. Only idle ones are evicted, the least recently used first.
/// Every operation applies to all the layers. Any thread may call any member.
class CacheSet {
 public:
  /// The layers must be empty, and outlive the set. From then on, do everything through the set
  /// except running a layer's step.
  CacheSet(std::vector<Cache*> layers, const CacheSetOptions& options);

  /// Makes a request running, and tells how many of its keys are cached: what it left when it was
  /// paused, a prefix that it shares with another, or 0. Absent if max_caches requests are running,
  /// or this one is.
  std::optional<int64_t> try_start(RequestId request, const Prompt& prompt = {});
  /// The same, but it waits.
  int64_t start(RequestId request, const Prompt& prompt = {});
  /// Makes a running request idle.
  void pause(RequestId request);
  /// Frees a request's cache, if it has one.
  void release(RequestId request);

  /// Starts `child` as a copy of a running request. Throws CacheFull if there is no room for it.
  void fork(RequestId parent, RequestId child);
  /// Throws CacheFull, and changes nothing, if a layer has dropped keys that would be needed again.
  void rollback(RequestId request, int64_t count);
  /// As Cache::accept, in every layer or in none.
  void accept(RequestId request, int64_t drafts, std::span<const int64_t> path);
  /// Lets a running request roll back by `count` whatever the window, while pages last.
  void keep(RequestId request, int64_t count);

  /// Evicts until a step of running requests fits in every layer. False if it still does not.
  bool make_room(std::span<const Work> step);
  /// Releases the running requests that `next_victim` names, at least one, until the others' part
  /// of the step fits. `next_victim` must not call the set.
  void release_until_it_fits(std::span<const Work> step,
                             const std::function<RequestId()>& next_victim);
  /// Makes room, or throws CacheFull, and calls `run_layers` while other threads wait. That must
  /// run the step on every layer, and not call the set.
  void run(std::span<const Work> step, const std::function<void()>& run_layers);

  /// Why a request could not reach `length` keys even alone, if so.
  std::optional<std::string> misfit(int64_t length, int64_t chunk) const;
  /// Adds to `claimed`, which starts empty, the pages of each layer that requests need to reach
  /// these lengths if they share nothing. False once the pools could not hold all that is claimed.
  bool claim(std::span<const int64_t> lengths, int64_t chunk, std::vector<int64_t>& claimed) const;

  /// 0 once it is gone.
  int64_t length(RequestId request) const;
  bool is_running(RequestId request) const;
  int64_t resident() const;
  int64_t evictions() const;

 private:
  struct Entry {
    int64_t prompt_tokens = 0;  ///< the leading keys that its blocks in the index describe
    std::optional<std::list<RequestId>::iterator> idle_place;  ///< absent while it runs
  };

  struct Source {
    RequestId request = 0;
    int64_t length = 0;
  };

  // These expect the lock to be held.
  std::optional<int64_t> start_if_free(RequestId request, const Prompt& prompt);
  int64_t continue_from(RequestId earlier, RequestId request, const Prompt& prompt);
  int64_t share_prefix(RequestId request, const Prompt& prompt);
  std::optional<Source> best_source(const Prompt& prompt) const;
  void take_over(const Source& source, RequestId request);
  bool make_room_to_fork(RequestId parent);
  std::vector<PageDemand> demands_of(std::span<const Work> step) const;
  bool can_meet(std::span<const PageDemand> demands) const;
  bool evict_until_it_fits(std::span<const Work> step);
  bool evict_one(std::optional<RequestId> spared = std::nullopt);
  void remove(RequestId request);
  void require_running(RequestId request) const;
  bool is_idle(RequestId request) const;
  bool is_full() const { return std::ssize(entries_) >= max_caches_; }
  bool can_resume(RequestId request, int64_t length) const;
  int64_t cached(RequestId request) const { return layers_.front()->pages().length(request); }

  std::vector<Cache*> layers_;
  int64_t max_caches_;
  int64_t block_tokens_;

  mutable std::mutex mutex_;
  std::condition_variable stopped_running_;
  std::unordered_map<RequestId, Entry> entries_;
  std::list<RequestId> idle_;  ///< the least recently used first
  PrefixIndex prefixes_;
  int64_t evictions_ = 0;
};

}  // namespace attnlab

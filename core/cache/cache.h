#pragma once

#include "core/cache/page_map.h"

namespace attnlab {

/// One layer's KV cache between steps. PageMap says what each operation does and when it refuses.
/// An Executor is a Cache with memory and a kernel; a DryCache has neither.
class Cache {
 public:
  virtual ~Cache() = default;

  const PageMap& pages() const { return pages_; }

  void fork(RequestId parent, RequestId child, int64_t length) {
    copy(pages_.fork(parent, child, length));
  }

  void rollback(RequestId request, int64_t count) {
    const int64_t length = pages_.length(request);
    if (pages_.can_resume(request, length - count)) forget(request, length - count, length);
    pages_.rollback(request, count);
  }

  /// Of a request's last `drafts` keys, keeps those that `path` names, in that order. Throws
  /// CacheFull, and changes nothing, if a fork shares them or keys that it needs are gone.
  void accept(RequestId request, int64_t drafts, std::span<const int64_t> path) {
    pages_.require_rewritable(request, drafts);
    gather(request, pages_.length(request) - drafts, path);
    rollback(request, drafts - std::ssize(path));
  }

  void release(RequestId request) { rollback(request, pages_.length(request)); }
  void rename(RequestId from, RequestId to) { pages_.rename(from, to); }
  void keep(RequestId request, int64_t count) { pages_.keep(request, count); }

 protected:
  Cache(const Spec& spec, const CacheOptions& options, const Capacity& capacity)
      : pages_(spec, options, capacity) {}

  PageMap pages_;

 private:
  virtual void copy(std::span<const PageCopy> /*copies*/) {}
  /// Moves key first + path[i] to first + i.
  virtual void gather(RequestId /*request*/, int64_t /*first*/, std::span<const int64_t> /*path*/) {
  }
  /// Comes just before a request loses the keys from `begin` up to `end`.
  virtual void forget(RequestId /*request*/, int64_t /*begin*/, int64_t /*end*/) {}
};

/// The bookkeeping alone.
class DryCache final : public Cache {
 public:
  DryCache(const Spec& spec, const CacheOptions& options, const Capacity& capacity)
      : Cache(spec, options, capacity) {}

  void run(std::span<const Work> step) {
    pages_.reserve(step);
    pages_.commit(step);
  }
};

}  // namespace attnlab

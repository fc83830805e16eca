// Which pages hold which request's keys. Bookkeeping only: it owns no tensor memory.
#pragma once

#include <unordered_map>

#include "core/attention/step.h"
#include "core/cache/layout.h"
#include "core/cache/page_pool.h"

namespace attnlab {

/// What a cache is sized for.
struct Capacity {
  int64_t requests = 1;
  int64_t length = 0;  ///< the keys of the longest request
  int64_t chunk = 1;   ///< the most queries of one request in a step
  /// The size of a paged cache's pool; by default, enough for the above.
  std::optional<int64_t> pages;
};

/// The most pages that a request holds at a time.
int64_t pages_per_request(const Spec& spec, const CacheOptions& options, const Capacity& capacity);

/// The pages to allocate: the pool and one void page, which stands in page tables wherever there is
/// no live page.
int64_t pages_to_allocate(const Spec& spec, const CacheOptions& options, const Capacity& capacity);

struct PageUsage {
  int64_t pages = 0;
  int64_t empty_slots = 0;  ///< in those pages, past the end of a request
};

/// What a step asks of the pool. It stays true while requests outside the step are released.
struct PageDemand {
  int64_t new_pages = 0;
  std::unordered_map<PageId, int64_t> writers;  ///< of each shared page that the step writes to
};

class PageMap {
 public:
  PageMap(const Spec& spec, const CacheOptions& options, const Capacity& capacity);

  /// Takes the pages that a step needs, or throws CacheFull and changes nothing. Unknown requests
  /// start empty. A request that is about to write to a shared page gets one of its own, and the
  /// copies that fill those must be made at once. Either commit or cancel must follow, with the
  /// same step.
  std::vector<PageCopy> reserve(std::span<const Work> step);
  /// Counts the step's keys in, and frees the pages that later queries cannot see.
  void commit(std::span<const Work> step);
  void cancel(std::span<const Work> step);

  /// Frees all of a request's pages. Its id may then be used again.
  void release(RequestId request);

  /// Starts `child` with the first `length` keys of `parent`. A paged cache shares their pages; the
  /// other kinds ask for copies. Throws CacheFull and changes nothing if it cannot.
  std::vector<PageCopy> fork(RequestId parent, RequestId child, int64_t length);
  /// Forgets the last `count` keys. Throws CacheFull and changes nothing if it cannot.
  void rollback(RequestId request, int64_t count);
  void rename(RequestId from, RequestId to);
  /// Makes a paged request hold on to the keys that a rollback by `count` needs, although they have
  /// left the window or the local block. A lower count frees them.
  void keep(RequestId request, int64_t count);

  /// Whether the keys that a query at `length` sees are all still there.
  bool can_resume(RequestId request, int64_t length) const;
  /// Throws CacheFull unless they are.
  void require_resumable(RequestId request, int64_t length) const;
  /// Throws CacheFull unless the last `count` keys are the request's alone, and it could resume
  /// before them.
  void require_rewritable(RequestId request, int64_t count) const;
  /// Throws for a step that no number of free pages would let run.
  PageDemand demand_of(std::span<const Work> step) const;
  /// Takes a part of the step out of its demand, before that request is released.
  void withdraw(const Work& work, PageDemand& demand) const;
  /// The free pages that reserve takes.
  int64_t pages_wanted(const PageDemand& demand) const;
  bool can_meet(const PageDemand& demand) const;
  int64_t pages_to_fork() const { return run_pages_; }
  /// The most pages that a request holds on its way to `length` keys, `chunk` at a time. It is
  /// absent if such a request does not fit even in the empty cache.
  std::optional<int64_t> pages_to_reach(int64_t length, int64_t chunk) const;
  /// Why pages_to_reach is absent.
  std::string explain_misfit(int64_t length, int64_t chunk) const;

  int64_t length(RequestId request) const;
  /// The physical page of each page_size positions, reserved ones included.
  std::span<const PageId> pages(RequestId request) const;

  /// Once `work` has appended, keys from the end of the sink pages up to here are gone.
  int64_t dropped_after(const Work& work) const;
  /// Once `work` has run, nothing needs the non-sink keys up to here.
  int64_t dead_after(const Work& work) const;
  int64_t dead_end(RequestId request) const { return find(request).dead_end; }

  PageId void_page() const { return static_cast<PageId>(pool_.size()); }
  bool is_shared(PageId page) const { return page != void_page() && pool_.references(page) > 1; }
  int64_t total_pages() const { return pool_.size(); }
  int64_t free_pages() const { return pool_.free_pages(); }
  /// The usage during the step that held the most pages.
  const PageUsage& peak() const { return peak_; }

 private:
  struct Request {
    int64_t length = 0;
    int64_t next_query = 0;  ///< the lowest position of any later query, unless it rolls back
    int64_t kept = 0;        ///< see keep
    int64_t dead_end = 0;
    /// Keys from the end of the sink pages up to here are gone.
    int64_t dropped_end = 0;
    std::vector<PageId> pages;
    /// The run of consecutive pages that a contiguous or rotating request owns from its start.
    std::vector<PageId> run;
  };

  bool is_paged() const { return options_.kind == CacheKind::paged; }
  int64_t sink_end() const { return sink_pages_ * options_.page_size; }
  int64_t ring_size() const { return (run_pages_ - sink_pages_) * options_.page_size; }
  const Request& find(RequestId request) const;
  int64_t pages_for(int64_t length) const;
  int64_t new_pages(const Work& work) const;
  std::optional<PageId> shared_page_written(const Work& work) const;
  void require_keys_held(const Work& work) const;
  void require_unused(RequestId request) const;
  void extend(Request& request, int64_t length);
  void drop_pages_past_end(Request& request);
  void truncate(Request& request, int64_t length);
  void set_length(Request& request, int64_t length);
  void free_dead_pages(Request& request);

  Spec spec_;
  CacheOptions options_;
  int64_t sink_pages_;
  int64_t run_pages_;  ///< 0 in a paged cache
  bool wraps_;         ///< the part of a run after its sink pages is a ring
  PagePool pool_;
  std::unordered_map<RequestId, Request> requests_;
  int64_t empty_slots_ = 0;
  PageUsage peak_;
};

}  // namespace attnlab

// Which pages hold which request's keys. Bookkeeping only: it owns no tensor memory.
#pragma once

#include <unordered_map>

#include "core/cache/layout.h"
#include "core/cache/page_pool.h"
#include "core/step.h"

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

class PageMap {
 public:
  PageMap(const Spec& spec, const CacheOptions& options, const Capacity& capacity);

  /// Takes the pages that a step needs, or throws CacheFull and changes nothing. Unknown requests
  /// start empty. Either commit or cancel must follow, with the same step.
  void reserve(std::span<const Work> step);
  /// Counts the step's keys in, and frees the pages that later queries cannot see.
  void commit(std::span<const Work> step);
  void cancel(std::span<const Work> step);

  /// Frees all of a request's pages. Its id may then be used again.
  void release(RequestId request);

  int64_t length(RequestId request) const;
  /// The physical page of each page_size positions, reserved ones included.
  std::span<const PageId> pages(RequestId request) const;
  /// The first key in the window of a query at `position`.
  int64_t window_start(int64_t position) const;
  /// Once `work` has appended, keys from the end of the sink pages up to here are gone.
  int64_t dropped_after(const Work& work) const;

  PageId void_page() const { return static_cast<PageId>(pool_.size()); }
  int64_t free_pages() const { return pool_.free_pages(); }

 private:
  struct Request {
    int64_t length = 0;
    /// Keys from the end of the sink pages up to here are gone.
    int64_t dropped_end = 0;
    std::vector<PageId> pages;
    /// The run of consecutive pages that a contiguous or rotating request owns from its start.
    std::vector<PageId> run;
  };

  const Request& find(RequestId request) const;
  int64_t pages_for(int64_t length) const;
  int64_t pages_wanted(const Work& work) const;
  void require_keys_held(const Work& work) const;
  PageId next_page(const Request& request);
  void free_left_of(Request& request, int64_t position);

  CacheKind kind_;
  std::optional<int64_t> window_;
  int64_t page_size_;
  int64_t sink_pages_;
  int64_t run_pages_;  ///< 0 in a paged cache
  bool wraps_;         ///< the part of a run after its sink pages is a ring
  PagePool pool_;
  std::unordered_map<RequestId, Request> requests_;
};

}  // namespace attnlab

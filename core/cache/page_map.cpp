#include "core/cache/page_map.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "core/integer.h"
#include "core/random.h"

namespace attnlab {
namespace {

/// Runs are taken and returned whole, so an unshuffled pool always hands out consecutive pages.
std::vector<PageId> page_order(const CacheOptions& options, int64_t pages) {
  require_range("the number of pages", pages, 0, INT32_MAX - 1);
  std::vector<PageId> order(pages);
  std::iota(order.rbegin(), order.rend(), 0);
  if (options.kind == CacheKind::paged) Random{options.seed}.shuffle<PageId>(order);
  return order;
}

}  // namespace

int64_t pages_per_request(const Spec& spec, const CacheOptions& options, const Capacity& capacity) {
  const auto pages = [&](int64_t tokens) { return ceil_div(tokens, options.page_size); };
  if (!spec.window || options.kind == CacheKind::contiguous) return pages(capacity.length);
  int64_t sliding = pages(*spec.window + capacity.chunk);
  if (options.kind == CacheKind::paged) {
    // Unlike a ring, it also holds keys ahead of the chunk, and may straddle one more page.
    const int64_t ahead = spec.causal ? spec.prefix : spec.lookahead.value_or(capacity.length);
    sliding = pages(*spec.window + capacity.chunk + ahead) + 1;
  }
  return std::min(pages(capacity.length), pages(spec.sink_tokens) + sliding);
}

int64_t pages_to_allocate(const Spec& spec, const CacheOptions& options, const Capacity& capacity) {
  if (capacity.pages && options.kind == CacheKind::paged) return *capacity.pages + 1;
  const int64_t each = pages_per_request(spec, options, capacity);
  return checked_sum({checked_product({capacity.requests, each}), 1});
}

PageMap::PageMap(const Spec& spec, const CacheOptions& options, const Capacity& capacity)
    : kind_(options.kind),
      window_(spec.window),
      page_size_(options.page_size),
      sink_pages_(ceil_div(spec.sink_tokens, page_size_)),
      run_pages_(kind_ == CacheKind::paged ? 0 : pages_per_request(spec, options, capacity)),
      wraps_(kind_ == CacheKind::rotating && run_pages_ > sink_pages_),
      pool_(page_order(options, pages_to_allocate(spec, options, capacity) - 1)) {}

void PageMap::reserve(std::span<const Work> step) {
  int64_t wanted = 0;
  std::unordered_set<RequestId> seen;
  for (const Work& work : step) {
    if (!seen.insert(work.request).second) {
      throw BadInput("request {} appears twice in one batch", work.request);
    }
    require_range("the number of appended keys", work.append, 0, max_position);
    require_range("the number of queries", work.q_len, 0, max_position);
    require_keys_held(work);
    wanted = checked_sum({wanted, pages_wanted(work)});
  }
  if (wanted > pool_.free_pages()) {
    throw CacheFull("the batch needs {} more pages, but only {} of {} are free", wanted,
                    pool_.free_pages(), pool_.size());
  }
  for (const Work& work : step) {
    if (work.append == 0) continue;
    Request& request = requests_[work.request];
    while (std::ssize(request.run) < run_pages_) request.run.push_back(pool_.take());
    while (std::ssize(request.pages) < pages_for(request.length + work.append)) {
      request.pages.push_back(next_page(request));
    }
  }
}

void PageMap::commit(std::span<const Work> step) {
  for (const Work& work : step) {
    const auto found = requests_.find(work.request);
    if (found == requests_.end()) continue;
    Request& request = found->second;
    request.dropped_end = dropped_after(work);
    request.length += work.append;
    if (kind_ == CacheKind::paged) free_left_of(request, window_start(work.q_offset + work.q_len));
  }
}

// In the reverse order of reserve, which restores the pool exactly.
void PageMap::cancel(std::span<const Work> step) {
  for (auto work = step.rbegin(); work != step.rend(); ++work) {
    if (length(work->request) == 0) {
      release(work->request);
      continue;
    }
    Request& request = requests_.at(work->request);
    for (; std::ssize(request.pages) > pages_for(request.length); request.pages.pop_back()) {
      if (kind_ == CacheKind::paged) pool_.release(request.pages.back());
    }
  }
}

void PageMap::release(RequestId request) {
  const std::vector<PageId>& owned =
      kind_ == CacheKind::paged ? find(request).pages : find(request).run;
  for (auto page = owned.rbegin(); page != owned.rend(); ++page) {
    if (*page != void_page()) pool_.release(*page);
  }
  requests_.erase(request);
}

int64_t PageMap::length(RequestId request) const { return find(request).length; }

std::span<const PageId> PageMap::pages(RequestId request) const { return find(request).pages; }

int64_t PageMap::window_start(int64_t position) const {
  return window_ ? std::max<int64_t>(0, position - *window_ + 1) : 0;
}

const PageMap::Request& PageMap::find(RequestId request) const {
  static const Request empty;
  const auto found = requests_.find(request);
  return found == requests_.end() ? empty : found->second;
}

int64_t PageMap::pages_for(int64_t length) const { return ceil_div(length, page_size_); }

int64_t PageMap::pages_wanted(const Work& work) const {
  const Request& request = find(work.request);
  const int64_t length = request.length + work.append;
  if (kind_ == CacheKind::paged) return pages_for(length) - std::ssize(request.pages);
  if (!wraps_ && pages_for(length) > run_pages_) {
    throw CacheFull("request {} would have {} keys, but its cache holds {}", work.request, length,
                    run_pages_ * page_size_);
  }
  return work.append > 0 && request.run.empty() ? run_pages_ : 0;
}

int64_t PageMap::dropped_after(const Work& work) const {
  const Request& request = find(work.request);
  if (!wraps_) return request.dropped_end;
  return request.length + work.append - (run_pages_ - sink_pages_) * page_size_;
}

void PageMap::require_keys_held(const Work& work) const {
  const Request& request = find(work.request);
  // The step's own keys must survive it too, or two of them would race for one slot.
  const int64_t needed = std::min(window_start(work.q_offset), request.length);
  const int64_t first = std::max(needed, sink_pages_ * page_size_);
  if (first >= dropped_after(work)) return;
  if (first < request.dropped_end) {
    throw CacheFull("request {}: query {} sees key {}, which the cache has already dropped",
                    work.request, work.q_offset, first);
  }
  throw CacheFull("request {}: a step needs keys {}..{} at once, but the rotating cache holds {}",
                  work.request, first, request.length + work.append - 1,
                  (run_pages_ - sink_pages_) * page_size_);
}

PageId PageMap::next_page(const Request& request) {
  if (kind_ == CacheKind::paged) return pool_.take();
  const int64_t logical = std::ssize(request.pages);
  if (logical < run_pages_) return request.run[logical];
  return request.run[sink_pages_ + (logical - sink_pages_) % (run_pages_ - sink_pages_)];
}

void PageMap::free_left_of(Request& request, int64_t position) {
  const int64_t end = std::min(position, request.length) / page_size_;
  for (int64_t page = std::max(sink_pages_, request.dropped_end / page_size_); page < end; ++page) {
    pool_.release(std::exchange(request.pages[page], void_page()));
    request.dropped_end = (page + 1) * page_size_;
  }
}

}  // namespace attnlab

#include "core/cache/page_map.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "core/attention/visible_keys.h"
#include "core/support/integer.h"
#include "core/support/random.h"

namespace attnlab {
namespace {

/// Runs are taken and returned whole, so an unshuffled pool always hands out consecutive pages.
std::vector<PageId> page_order(const CacheOptions& options, int64_t pages) {
  require_range("the number of pages", pages, 0, INT32_MAX - 1);
  std::vector<PageId> order(pages);
  const std::span<PageId> used = std::span(order).subspan(options.spare_pages);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::reverse(used);
  if (options.kind == CacheKind::paged) Random{options.seed}.shuffle(used);
  return order;
}

}  // namespace

int64_t pages_per_request(const Spec& spec, const CacheOptions& options, const Capacity& capacity) {
  const auto pages = [&](int64_t tokens) { return ceil_div(tokens, options.page_size); };
  const std::optional<int64_t> reach = longest_reach(spec);
  if (!reach || options.kind == CacheKind::contiguous) return pages(capacity.length);
  int64_t sliding = pages(spec.window.value_or(*reach) + capacity.chunk);
  if (options.kind == CacheKind::paged) {
    // Unlike a ring, it also holds keys ahead of the chunk, and may straddle one more page.
    const int64_t ahead = spec.causal ? spec.prefix : spec.lookahead.value_or(capacity.length);
    sliding = pages(*reach + capacity.chunk + ahead) + 1;
  }
  return std::min(pages(capacity.length), pages(spec.sink_tokens) + sliding);
}

int64_t pages_to_allocate(const Spec& spec, const CacheOptions& options, const Capacity& capacity) {
  const int64_t unused = options.spare_pages + 1;
  if (capacity.pages && options.kind == CacheKind::paged) return *capacity.pages + unused;
  const int64_t each = pages_per_request(spec, options, capacity);
  return checked_sum({checked_product({capacity.requests, each}), unused});
}

PageMap::PageMap(const Spec& spec, const CacheOptions& options, const Capacity& capacity)
    : spec_(spec),
      options_(options),
      sink_pages_(pages_for(spec.sink_tokens)),
      run_pages_(is_paged() ? 0 : pages_per_request(spec, options, capacity)),
      wraps_(options.kind == CacheKind::rotating && run_pages_ > sink_pages_),
      pool_(page_order(options, pages_to_allocate(spec, options, capacity) - 1)) {}

std::vector<PageCopy> PageMap::reserve(std::span<const Work> step) {
  if (const int64_t wanted = pages_wanted(demand_of(step)); wanted > free_pages()) {
    throw CacheFull("the batch needs {} more pages, but only {} of {} are free", wanted,
                    free_pages(), total_pages());
  }
  std::vector<PageCopy> copies;
  for (const Work& work : step) {
    if (work.append == 0) continue;
    Request& request = requests_[work.request];
    if (const auto shared = shared_page_written(work)) {
      request.pages.back() = pool_.take();
      pool_.release(*shared);
      copies.push_back({*shared, request.pages.back(), request.length % options_.page_size});
    }
    extend(request, request.length + work.append);
  }
  return copies;
}

void PageMap::commit(std::span<const Work> step) {
  const int64_t held = total_pages() - free_pages();
  for (const Work& work : step) {
    const auto found = requests_.find(work.request);
    if (found == requests_.end()) continue;
    Request& request = found->second;
    request.dropped_end = dropped_after(work);
    request.dead_end = dead_after(work);
    request.next_query = work.q_offset + work.q_len;
    set_length(request, request.length + work.append);
    free_dead_pages(request);
  }
  if (held > peak_.pages) peak_ = {held, empty_slots_};
}

// Returns pages in the reverse order of reserve, which restores the pool exactly. A request keeps
// its copy of a shared page, since the other owner may have written to the original meanwhile.
void PageMap::cancel(std::span<const Work> step) {
  for (const Work& work : std::views::reverse(step)) {
    if (length(work.request) == 0) {
      release(work.request);
    } else {
      drop_pages_past_end(requests_.at(work.request));
    }
  }
}

void PageMap::release(RequestId request) {
  const auto found = requests_.find(request);
  if (found == requests_.end()) return;
  truncate(found->second, 0);
  for (const PageId page : std::views::reverse(found->second.run)) pool_.release(page);
  requests_.erase(found);
}

std::vector<PageCopy> PageMap::fork(RequestId parent, RequestId child, int64_t length) {
  require_unused(child);
  require_resumable(parent, length);
  if (length == 0) return {};
  if (run_pages_ > free_pages()) {
    throw CacheFull("a fork needs {} pages, but only {} of {} are free", run_pages_, free_pages(),
                    total_pages());
  }
  const Request& original = find(parent);
  Request& twin = requests_[child] = {.next_query = original.next_query,
                                      .kept = original.kept,
                                      .dead_end = original.dead_end,
                                      .dropped_end = original.dropped_end};
  std::vector<PageCopy> copies;
  if (is_paged()) {
    twin.pages.assign(original.pages.begin(), original.pages.begin() + pages_for(length));
    for (const PageId page : twin.pages) {
      if (page != void_page()) pool_.retain(page);
    }
  } else {
    extend(twin, length);
    for (int64_t page = 0; page < std::min(run_pages_, pages_for(length)); ++page) {
      copies.push_back({original.run[page], twin.run[page], options_.page_size});
    }
  }
  truncate(twin, length);
  return copies;
}

void PageMap::rollback(RequestId request, int64_t count) {
  require_range("the number of keys to roll back", count, 0, length(request));
  const int64_t remaining = length(request) - count;
  require_resumable(request, remaining);
  if (remaining == 0) {
    release(request);
  } else {
    truncate(requests_.at(request), remaining);
  }
}

void PageMap::rename(RequestId from, RequestId to) {
  require_unused(to);
  release(to);
  auto node = requests_.extract(from);
  if (node.empty()) return;
  node.key() = to;
  requests_.insert(std::move(node));
}

void PageMap::keep(RequestId request, int64_t count) {
  require_range("the number of keys to keep", count, 0, max_position);
  Request& state = requests_[request];
  state.kept = count;
  state.dead_end = dead_after({.request = request, .q_offset = state.next_query});
  free_dead_pages(state);
}

bool PageMap::can_resume(RequestId request, int64_t length) const {
  const Request& state = find(request);
  if (length < 0 || length > state.length) return false;
  // An audit wipes dead keys, even in pages that stay.
  const int64_t first_needed = std::max(first_recent_key(spec_, length), spec_.sink_tokens);
  if (options_.audit && first_needed < std::min(length, state.dead_end)) return false;
  return length <= sink_end() || std::max(first_needed, sink_end()) >= state.dropped_end;
}

void PageMap::require_resumable(RequestId request, int64_t length) const {
  require_range("the number of keys to resume from", length, 0, find(request).length);
  if (can_resume(request, length)) return;
  throw CacheFull("request {} cannot resume at {}: the cache has dropped keys that this query sees",
                  request, length);
}

void PageMap::require_rewritable(RequestId request, int64_t count) const {
  const int64_t first = length(request) - count;
  require_resumable(request, first);
  const auto last_pages = pages(request).subspan(first / options_.page_size);
  if (std::ranges::any_of(last_pages, [&](PageId page) { return is_shared(page); }))
    throw CacheFull("request {} shares its last {} keys with a fork", request, count);
}

PageDemand PageMap::demand_of(std::span<const Work> step) const {
  std::vector<RequestId> ids(step.size());
  std::ranges::transform(step, ids.begin(), &Work::request);
  std::ranges::sort(ids);
  if (const auto twice = std::ranges::adjacent_find(ids); twice != ids.end()) {
    throw BadInput("request {} appears twice in one batch", *twice);
  }
  PageDemand demand;
  for (const Work& work : step) {
    require_range("the number of appended keys", work.append, 0, max_position);
    require_range("the number of queries", work.q_len, 0, max_position);
    require_keys_held(work);
    demand.new_pages = checked_sum({demand.new_pages, new_pages(work)});
    if (const auto shared = shared_page_written(work)) ++demand.writers[*shared];
  }
  return demand;
}

void PageMap::withdraw(const Work& work, PageDemand& demand) const {
  demand.new_pages -= new_pages(work);
  if (const auto shared = shared_page_written(work)) --demand.writers[*shared];
}

int64_t PageMap::pages_wanted(const PageDemand& demand) const {
  int64_t wanted = demand.new_pages;
  // The last owner of a shared page writes to the original.
  for (const auto& [page, writers] : demand.writers)
    wanted += std::clamp<int64_t>(pool_.references(page) - 1, 0, writers);
  return wanted;
}

bool PageMap::can_meet(const PageDemand& demand) const {
  // The first test takes constant time, and mostly settles it while room is being made.
  return demand.new_pages <= free_pages() && pages_wanted(demand) <= free_pages();
}

std::optional<int64_t> PageMap::pages_to_reach(int64_t length, int64_t chunk) const {
  const int64_t pages = pages_per_request(spec_, options_, {.length = length, .chunk = chunk});
  if (pages > (is_paged() ? total_pages() : std::min(run_pages_, total_pages()))) {
    return std::nullopt;
  }
  return is_paged() ? pages : run_pages_;
}

std::string PageMap::explain_misfit(int64_t length, int64_t chunk) const {
  const bool has_runs = !is_paged() && total_pages() > 0;
  return fmt::format("its {} keys need {} pages of {} tokens, but {} has {}", length,
                     pages_per_request(spec_, options_, {.length = length, .chunk = chunk}),
                     options_.page_size, has_runs ? "a request's run" : "the whole cache",
                     has_runs ? run_pages_ : total_pages());
}

int64_t PageMap::length(RequestId request) const { return find(request).length; }

std::span<const PageId> PageMap::pages(RequestId request) const { return find(request).pages; }

int64_t PageMap::dropped_after(const Work& work) const {
  const Request& request = find(work.request);
  if (!wraps_) return request.dropped_end;
  // A rollback does not bring back what the ring has overwritten.
  return std::max(request.dropped_end, request.length + work.append - ring_size());
}

int64_t PageMap::dead_after(const Work& work) const {
  const Request& request = find(work.request);
  const int64_t first_needed = first_recent_key(spec_, work.q_offset + work.q_len - request.kept);
  return std::max(request.dead_end, std::min(first_needed, request.length + work.append));
}

const PageMap::Request& PageMap::find(RequestId request) const {
  static const Request empty;
  const auto found = requests_.find(request);
  return found == requests_.end() ? empty : found->second;
}

int64_t PageMap::pages_for(int64_t length) const { return ceil_div(length, options_.page_size); }

int64_t PageMap::new_pages(const Work& work) const {
  const Request& request = find(work.request);
  const int64_t length = request.length + work.append;
  if (is_paged()) return pages_for(length) - std::ssize(request.pages);
  if (!wraps_ && pages_for(length) > run_pages_) {
    throw CacheFull("request {} would have {} keys, but its cache holds {}", work.request, length,
                    run_pages_ * options_.page_size);
  }
  return work.append > 0 && request.run.empty() ? run_pages_ : 0;
}

std::optional<PageId> PageMap::shared_page_written(const Work& work) const {
  const Request& request = find(work.request);
  const bool fills_last_page = work.append > 0 && request.length % options_.page_size != 0;
  if (!fills_last_page || !is_shared(request.pages.back())) return std::nullopt;
  return request.pages.back();
}

void PageMap::require_keys_held(const Work& work) const {
  const Request& request = find(work.request);
  // A ring must also hold all the keys that the step appends, or two would be written to one slot.
  const int64_t needed = std::min(first_recent_key(spec_, work.q_offset), request.length);
  const int64_t first = std::max(needed, sink_end());
  if (first >= dropped_after(work)) return;
  if (first < request.dropped_end) {
    throw CacheFull("request {}: query {} sees key {}, which the cache has already dropped",
                    work.request, work.q_offset, first);
  }
  throw CacheFull("request {}: a step needs keys {}..{} at once, but the rotating cache holds {}",
                  work.request, first, request.length + work.append - 1, ring_size());
}

void PageMap::require_unused(RequestId request) const {
  if (length(request) > 0) throw BadInput("request {} has a cache already", request);
}

void PageMap::extend(Request& request, int64_t length) {
  while (std::ssize(request.run) < run_pages_) request.run.push_back(pool_.take());
  for (int64_t page = std::ssize(request.pages); page < pages_for(length); ++page) {
    const bool wrapped = wraps_ && page >= run_pages_;
    const int64_t in_run =
        wrapped ? sink_pages_ + (page - sink_pages_) % (run_pages_ - sink_pages_) : page;
    request.pages.push_back(is_paged() ? pool_.take() : request.run[in_run]);
  }
}

void PageMap::drop_pages_past_end(Request& request) {
  for (const int64_t end = pages_for(request.length); std::ssize(request.pages) > end;) {
    if (is_paged() && request.pages.back() != void_page()) pool_.release(request.pages.back());
    request.pages.pop_back();
  }
}

void PageMap::truncate(Request& request, int64_t length) {
  set_length(request, length);
  drop_pages_past_end(request);
  request.next_query = std::min(request.next_query, length);
  request.dead_end = std::min(request.dead_end, first_recent_key(spec_, length));
  if (length <= sink_end()) request.dropped_end = 0;
}

void PageMap::set_length(Request& request, int64_t length) {
  const auto empty_slots = [&](int64_t keys) {
    const int64_t pages = is_paged() || keys == 0 ? pages_for(keys) : run_pages_;
    return std::max<int64_t>(0, pages * options_.page_size - keys);
  };
  empty_slots_ += empty_slots(length) - empty_slots(request.length);
  request.length = length;
}

void PageMap::free_dead_pages(Request& request) {
  if (!is_paged()) return;
  const int64_t size = options_.page_size;
  for (int64_t page = std::max(sink_pages_, request.dropped_end / size);
       page < request.dead_end / size; ++page) {
    pool_.release(std::exchange(request.pages[page], void_page()));
    request.dropped_end = (page + 1) * size;
  }
}

}  // namespace attnlab

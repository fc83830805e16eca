#include "core/cache/cache_set.h"

#include <algorithm>

#include "core/support/integer.h"

namespace attnlab {

CacheSet::CacheSet(std::vector<Cache*> layers, const CacheSetOptions& options)
    : layers_(std::move(layers)),
      max_caches_(options.max_caches.value_or(max_position)),
      block_tokens_(options.block_tokens) {
  if (layers_.empty()) throw BadInput("a set of caches needs a layer");
  require_range("max_caches", max_caches_, 1, max_position);
  require_range("block_tokens", block_tokens_, 1, INT32_MAX);
}

std::optional<int64_t> CacheSet::try_start(RequestId request, const Prompt& prompt) {
  const std::lock_guard lock(mutex_);
  return start_if_free(request, prompt);
}

int64_t CacheSet::start(RequestId request, const Prompt& prompt) {
  std::unique_lock lock(mutex_);
  while (true) {
    if (const auto length = start_if_free(request, prompt)) return *length;
    stopped_running_.wait(lock);
  }
}

void CacheSet::pause(RequestId request) {
  const std::lock_guard lock(mutex_);
  require_running(request);
  entries_.at(request).idle_place = idle_.insert(idle_.end(), request);
  stopped_running_.notify_all();
}

void CacheSet::release(RequestId request) {
  const std::lock_guard lock(mutex_);
  remove(request);
  stopped_running_.notify_all();
}

void CacheSet::fork(RequestId parent, RequestId child) {
  const std::lock_guard lock(mutex_);
  require_running(parent);
  if (entries_.contains(child)) throw BadInput("request {} has a cache already", child);
  const int64_t length = cached(parent);
  for (const Cache* layer : layers_) layer->pages().require_resumable(parent, length);
  if (!make_room_to_fork(parent)) {
    throw CacheFull("no room to fork request {}: all {} caches are running", parent,
                    entries_.size());
  }
  for (Cache* layer : layers_) layer->fork(parent, child, length);
  entries_[child] = {};
}

void CacheSet::rollback(RequestId request, int64_t count) {
  const std::lock_guard lock(mutex_);
  require_running(request);
  require_range("the number of keys to roll back", count, 0, cached(request));
  const int64_t remaining = cached(request) - count;
  for (const Cache* layer : layers_) layer->pages().require_resumable(request, remaining);
  for (Cache* layer : layers_) layer->rollback(request, count);
  int64_t& prompt_tokens = entries_.at(request).prompt_tokens;
  prompt_tokens = std::min(prompt_tokens, remaining);
}

void CacheSet::accept(RequestId request, int64_t drafts, std::span<const int64_t> path) {
  const std::lock_guard lock(mutex_);
  require_running(request);
  for (const Cache* layer : layers_) layer->pages().require_rewritable(request, drafts);
  int64_t& prompt_tokens = entries_.at(request).prompt_tokens;
  prompt_tokens = std::min(prompt_tokens, cached(request) - drafts);
  for (Cache* layer : layers_) layer->accept(request, drafts, path);
}

void CacheSet::keep(RequestId request, int64_t count) {
  const std::lock_guard lock(mutex_);
  require_running(request);
  for (Cache* layer : layers_) layer->keep(request, count);
}

bool CacheSet::make_room(std::span<const Work> step) {
  const std::lock_guard lock(mutex_);
  return evict_until_it_fits(step);
}

void CacheSet::release_until_it_fits(std::span<const Work> step,
                                     const std::function<RequestId()>& next_victim) {
  const std::lock_guard lock(mutex_);
  std::vector<PageDemand> demands = demands_of(step);
  std::unordered_map<RequestId, Work> parts;
  for (const Work& work : step) parts[work.request] = work;
  do {
    const RequestId victim = next_victim();
    if (const auto part = parts.extract(victim)) {
      for (size_t i = 0; i < layers_.size(); ++i)
        layers_[i]->pages().withdraw(part.mapped(), demands[i]);
    }
    remove(victim);
  } while (!can_meet(demands));
  stopped_running_.notify_all();
}

void CacheSet::run(std::span<const Work> step, const std::function<void()>& run_layers) {
  const std::lock_guard lock(mutex_);
  if (!evict_until_it_fits(step)) {
    throw CacheFull("the batch does not fit beside the {} running requests", entries_.size());
  }
  run_layers();
}

std::optional<std::string> CacheSet::misfit(int64_t length, int64_t chunk) const {
  const std::lock_guard lock(mutex_);
  for (const Cache* layer : layers_) {
    const PageMap& pages = layer->pages();
    if (!pages.pages_to_reach(length, chunk)) return pages.explain_misfit(length, chunk);
  }
  return std::nullopt;
}

bool CacheSet::claim(std::span<const int64_t> lengths, int64_t chunk,
                     std::vector<int64_t>& claimed) const {
  const std::lock_guard lock(mutex_);
  claimed.resize(layers_.size());
  bool fits = true;
  for (size_t i = 0; i < layers_.size(); ++i) {
    const PageMap& pages = layers_[i]->pages();
    for (const int64_t length : lengths)
      claimed[i] += pages.pages_to_reach(length, chunk).value_or(INT32_MAX);
    fits = fits && claimed[i] <= pages.total_pages();
  }
  return fits;
}

int64_t CacheSet::length(RequestId request) const {
  const std::lock_guard lock(mutex_);
  return cached(request);
}

bool CacheSet::is_running(RequestId request) const {
  const std::lock_guard lock(mutex_);
  return entries_.contains(request) && !is_idle(request);
}

int64_t CacheSet::resident() const {
  const std::lock_guard lock(mutex_);
  return std::ssize(entries_);
}

int64_t CacheSet::evictions() const {
  const std::lock_guard lock(mutex_);
  return evictions_;
}

// Looking a prefix up and pinning its pages happen under one lock, so no eviction comes between.
std::optional<int64_t> CacheSet::start_if_free(RequestId request, const Prompt& prompt) {
  if (is_idle(request)) {
    idle_.erase(*std::exchange(entries_.at(request).idle_place, std::nullopt));
    return cached(request);
  }
  if (entries_.contains(request) || (is_full() && idle_.empty())) return std::nullopt;

  int64_t length = prompt.continues ? continue_from(*prompt.continues, request, prompt) : 0;
  if (length == 0) length = share_prefix(request, prompt);
  if (is_full()) evict_one();
  entries_[request] = {.prompt_tokens = prompt.tokens};
  if (!prompt.blocks.empty()) {
    prefixes_.insert(request, prompt.blocks);
    // Another prompt may part from this one anywhere, and will need the window at that place.
    for (Cache* layer : layers_) layer->keep(request, max_position);
  }
  return length;
}

int64_t CacheSet::continue_from(RequestId earlier, RequestId request, const Prompt& prompt) {
  if (!is_idle(earlier)) return 0;
  const int64_t length = std::min(cached(earlier), prompt.tokens - 1);
  if (!can_resume(earlier, length)) {
    remove(earlier);
    return 0;
  }
  take_over({earlier, length}, request);
  return length;
}

int64_t CacheSet::share_prefix(RequestId request, const Prompt& prompt) {
  const std::optional<Source> source = best_source(prompt);
  if (!source) return 0;
  const auto idle_place = entries_.at(source->request).idle_place;
  if (make_room_to_fork(source->request)) {
    for (Cache* layer : layers_) layer->fork(source->request, request, source->length);
    if (idle_place) idle_.splice(idle_.end(), idle_, *idle_place);
    return source->length;
  }
  if (!idle_place) return 0;
  take_over(*source, request);
  ++evictions_;
  return source->length;
}

std::optional<CacheSet::Source> CacheSet::best_source(const Prompt& prompt) const {
  Source best;
  for (const PrefixIndex::Match& match : prefixes_.nearest(prompt.blocks)) {
    const int64_t length =
        std::min({match.blocks * block_tokens_, prompt.tokens - 1,
                  entries_.at(match.request).prompt_tokens, cached(match.request)});
    if (length > best.length && can_resume(match.request, length)) best = {match.request, length};
  }
  return best.length > 0 ? std::optional(best) : std::nullopt;
}

void CacheSet::take_over(const Source& source, RequestId request) {
  for (Cache* layer : layers_) {
    layer->rollback(source.request, layer->pages().length(source.request) - source.length);
    layer->rename(source.request, request);
  }
  remove(source.request);
}

bool CacheSet::make_room_to_fork(RequestId parent) {
  const auto lacks_pages = [](const Cache* layer) {
    return layer->pages().pages_to_fork() > layer->pages().free_pages();
  };
  while (is_full() || std::ranges::any_of(layers_, lacks_pages)) {
    if (!evict_one(parent)) return false;
  }
  return true;
}

std::vector<PageDemand> CacheSet::demands_of(std::span<const Work> step) const {
  for (const Work& work : step) require_running(work.request);
  std::vector<PageDemand> demands;
  for (const Cache* layer : layers_) demands.push_back(layer->pages().demand_of(step));
  return demands;
}

bool CacheSet::can_meet(std::span<const PageDemand> demands) const {
  return std::ranges::equal(layers_, demands, [](const Cache* layer, const PageDemand& demand) {
    return layer->pages().can_meet(demand);
  });
}

bool CacheSet::evict_until_it_fits(std::span<const Work> step) {
  const std::vector<PageDemand> demands = demands_of(step);
  while (!can_meet(demands)) {
    if (evict_one()) continue;
    // All that is left to give up is what running requests keep from before their windows.
    for (const auto& entry : entries_) {
      for (Cache* layer : layers_) layer->keep(entry.first, 0);
    }
    return can_meet(demands);
  }
  return true;
}

bool CacheSet::evict_one(std::optional<RequestId> spared) {
  const auto victim = std::ranges::find_if(idle_, [&](RequestId idle) { return idle != spared; });
  if (victim == idle_.end()) return false;
  remove(*victim);
  ++evictions_;
  return true;
}

void CacheSet::remove(RequestId request) {
  if (is_idle(request)) idle_.erase(*entries_.at(request).idle_place);
  entries_.erase(request);
  prefixes_.erase(request);
  for (Cache* layer : layers_) layer->release(request);
}

void CacheSet::require_running(RequestId request) const {
  const auto found = entries_.find(request);
  if (found == entries_.end() || found->second.idle_place) {
    throw BadInput("request {} is not running", request);
  }
}

bool CacheSet::is_idle(RequestId request) const {
  const auto found = entries_.find(request);
  return found != entries_.end() && found->second.idle_place;
}

bool CacheSet::can_resume(RequestId request, int64_t length) const {
  return std::ranges::all_of(
      layers_, [&](const Cache* layer) { return layer->pages().can_resume(request, length); });
}

}  // namespace attnlab

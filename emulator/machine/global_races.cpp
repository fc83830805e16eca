#include "emulator/machine/global_races.h"

#include <algorithm>

namespace attnlab::emulator {

void GlobalRaces::start_cluster(uint64_t index) {
  clusters_.push_back({index, ordering_.time()});
  std::ranges::fill(warps_, WarpRecord{});
}

uint32_t GlobalRaces::position_of(Event event) const {
  const auto next = std::ranges::upper_bound(clusters_, event.time(), {}, &ClusterRecord::start);
  return next - clusters_.begin() - 1;
}

Shadow& GlobalRaces::page_of(Place place) {
  const uintptr_t page = uintptr_t(place) / page_bytes;
  if (page != last_page_.first)
    last_page_ = {page, &pages_.try_emplace(page, page_bytes).first->second};
  return *last_page_.second;
}

std::optional<Event> GlobalRaces::access(Event event, Place place, uint32_t size, bool unchanged) {
  // A copy that stops short of its line is taken in aligned parts.
  for (uint32_t part = 0; size > 0; place += part, size -= part) {
    part = std::bit_floor(size);
    const bool is_exclusive = event.writes() && event.manner() != Manner::strong;
    if (auto earlier = is_exclusive ? overwrite(event, place, part, unchanged)
                                    : share(event, place, part, unchanged))
      return earlier;
  }
  return std::nullopt;
}

// Strong writes are kept with the reads, so that none hides the last plain write.
std::optional<Event> GlobalRaces::share(Event access, Place place, uint32_t size, bool unchanged) {
  for (Shadow::Cell& cell : page_of(place).cells(uintptr_t(place) % page_bytes, size)) {
    for (const Event earlier : {cell.write, cell.read, cell.other_read}) {
      const bool clashes = earlier.writes() ? !unchanged : access.writes();
      if (clashes && races(earlier, access)) return earlier;
    }
    if (worth_of(cell.read, access) >= worth_of(cell.other_read, access))
      cell.other_read = cell.read;
    cell.read = access;
  }
  return std::nullopt;
}

int GlobalRaces::worth_of(Event earlier, Event latest) const {
  if (earlier.time() == 0) return -1;
  const int distance = !ordering_.is_of_this_cluster(earlier) ? 2
                       : earlier.warp() != latest.warp()      ? 1
                                                              : 0;
  return 2 * distance + (earlier.writes() ? 1 : 0);
}

std::optional<Event> GlobalRaces::overwrite(Event access, Place place, uint32_t size,
                                            bool unchanged) {
  Shadow& page = page_of(place);
  const uint32_t offset = uintptr_t(place) % page_bytes;
  for (Shadow::Cell& cell : page.cells(offset, size)) {
    for (const Event earlier : {cell.write, cell.read, cell.other_read}) {
      if (!(unchanged && earlier.writes()) && races(earlier, access)) return earlier;
    }
    cell.write = access;
  }
  page.join_if_whole(offset, size, access);
  return std::nullopt;
}

bool GlobalRaces::races(Event earlier, Event later) {
  if (earlier.time() == 0 ||
      (earlier.manner() == Manner::strong && later.manner() == Manner::strong))
    return false;
  const bool is_near = ordering_.is_of_this_cluster(earlier);
  if (is_near && is_before(earlier, later)) return false;
  // Seeing an atomic's value orders it without any fence, as when the last block resets a counter.
  const auto has_looked = [&](const WarpRecord& warp) {
    return warp.first_strong_read && is_before(*warp.first_strong_read, later);
  };
  if (earlier.manner() == Manner::strong && std::ranges::any_of(warps_, has_looked)) return false;
  return is_near || !has_come_across(earlier, later);
}

bool GlobalRaces::is_before(Event earlier, Event later) const {
  return (earlier.thread() ^ later.thread()) < warp_size ||
         ordering_.comes_before(earlier, later.thread());
}

bool GlobalRaces::has_come_across(Event earlier, Event later) {
  VectorClock& known = warps_[later.warp()].known[position_of(earlier)];
  if (!covers(known, earlier)) catch_up(later);
  return covers(known, earlier);
}

void GlobalRaces::catch_up(Event now) {
  WarpRecord& warp = warps_[now.warp()];
  std::set<uint32_t> with_news;
  const auto follow = [&](uint32_t link) {
    for (; link != none && warp.followed.insert(link).second; link = links_[link].earlier) {
      const Fence& fence = fences_[links_[link].fence];
      join_clocks(warp.known[fence.cluster], fence.clock);
      with_news.insert(fence.cluster);
    }
  };
  for (const auto& [read, link] : clusters_.back().observations) {
    if (is_before(read, now)) follow(link);
  }
  // What another cluster had seen before its fence comes along.
  while (!with_news.empty()) {
    const uint32_t cluster = with_news.extract(*with_news.rbegin()).value();
    for (const auto& [read, link] : clusters_[cluster].observations) {
      if (covers(warp.known[cluster], read)) follow(link);
    }
  }
}

void GlobalRaces::fence(int thread) {
  VectorClock clock;
  ordering_.release(thread / warp_size, clock);
  warps_[thread / warp_size].fences.emplace_back(ordering_.event(thread, 0, Manner::plain, false),
                                                 std::move(clock));
}

// Other warps' fences count too, as in `__threadfence(); __syncthreads(); if (first) atomicAdd()`.
void GlobalRaces::publish(Event write, Place flag) {
  VectorClock passed;
  for (const WarpRecord& warp : warps_) {
    const auto last = std::find_if(warp.fences.rbegin(), warp.fences.rend(),
                                   [&](const auto& each) { return is_before(each.first, write); });
    if (last != warp.fences.rend()) join_clocks(passed, last->second);
  }
  if (passed.empty()) return;
  uint32_t& fence = warps_[write.warp()].published;
  if (fence == none || fences_[fence].clock != passed) {
    fence = fences_.size();
    fences_.push_back({uint32_t(clusters_.size() - 1), std::move(passed)});
  }
  uint32_t& latest = flags_.try_emplace(flag, none).first->second;
  if (latest != none && links_[latest].fence == fence) return;
  links_.push_back({fence, latest});
  latest = links_.size() - 1;
}

void GlobalRaces::observe(Event read, Place flag) {
  WarpRecord& warp = warps_[read.warp()];
  if (!warp.first_strong_read) warp.first_strong_read = read;
  const auto found = flags_.find(flag);
  if (found != flags_.end() && warp.observed.insert(found->second).second)
    clusters_.back().observations.push_back({read, found->second});
}

}  // namespace attnlab::emulator

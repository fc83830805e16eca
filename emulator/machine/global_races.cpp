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
    if (auto earlier =
            event.writes() ? write(event, place, part, unchanged) : read(event, place, part))
      return earlier;
  }
  return std::nullopt;
}

std::optional<Event> GlobalRaces::read(Event access, Place place, uint32_t size) {
  for (Shadow::Cell& cell : page_of(place).cells(uintptr_t(place) % page_bytes, size)) {
    if (races(cell.write, access)) return cell.write;
    // Of the earlier reads, keep one from another cluster if possible, else one from another warp.
    const bool keeps_a_far_one =
        cell.other_read.time() != 0 && !ordering_.is_of_this_cluster(cell.other_read);
    const bool is_far = cell.read.time() != 0 && !ordering_.is_of_this_cluster(cell.read);
    if (is_far || (!keeps_a_far_one && (cell.read.thread() ^ access.thread()) >= warp_size))
      cell.other_read = cell.read;
    cell.read = access;
  }
  return std::nullopt;
}

std::optional<Event> GlobalRaces::write(Event access, Place place, uint32_t size, bool unchanged) {
  Shadow& page = page_of(place);
  const uint32_t offset = uintptr_t(place) % page_bytes;
  for (Shadow::Cell& cell : page.cells(offset, size)) {
    if (!unchanged && races(cell.write, access)) return cell.write;
    if (races(cell.read, access)) return cell.read;
    if (races(cell.other_read, access)) return cell.other_read;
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

// What a thread block does at a time.
//
// For each KV head, a sequence's queries form a matrix with one row for each token and each query
// head of the group, heads fastest. All its rows read the same keys, so a tile of K or V is loaded
// once for the whole group. A task is a tile of those rows against all or a part of their keys.
#pragma once

#include "kernels/cuda/integers.h"

namespace attnlab::cuda {

/// Keys and rows stay below this, so that the kernels count in 32 bits.
constexpr int64_t tiled_length_limit = int64_t{1} << 30;

struct RowTile {
  int first_token;  // in q, out and lse
  int first_head;   // of the first row, within its group
  int rows;
};

/// What some row of a tile sees. Under a list, a run holds places on that list in place of keys.
struct KeyRuns {
  Span<int> sinks, recent, extra;

  /// Part `part` of `parts`, cut at multiples of `grain` keys from the start.
  __host__ __device__ KeyRuns share(int part, int parts, const Divisor& grain) const {
    const int keys = sinks.size() + recent.size() + extra.size();
    const unsigned grains = grain.quotient_up(keys), each = grains / parts, rest = grains % parts;
    const auto start_of = [&](unsigned index) {
      return std::min<unsigned>((index * each + std::min(index, rest)) * grain.value(), keys);
    };
    Span<int> cut = {int(start_of(part)), int(start_of(part + 1))};
    const auto take = [&](Span<int> run) {
      const Span<int> own = overlap(cut, {0, run.size()});
      cut = {cut.begin - run.size(), cut.end - run.size()};
      return own.empty() ? Span<int>{} : Span<int>{run.begin + own.begin, run.begin + own.end};
    };
    return {take(sinks), take(recent), take(extra)};
  }

  /// Starts the recent run at a multiple of the tile, if that takes no more tiles. The keys before
  /// that become the last run, so there must be no extra keys.
  __host__ __device__ KeyRuns aligned(const Divisor& tile_keys) const {
    const int cut = tile_keys.quotient_up(recent.begin) * tile_keys.value();
    const bool is_free = cut < recent.end && tile_keys.quotient_up(recent.end - cut) <
                                                 tile_keys.quotient_up(recent.size());
    return is_free ? KeyRuns{sinks, {cut, recent.end}, {recent.begin, cut}} : *this;
  }
};

/// Cuts runs of keys into tiles, and numbers those. With no keys there is one tile, which is empty.
class KeyWalk {
 public:
  KeyWalk() = default;

  __host__ __device__ KeyWalk(const KeyRuns& runs, const Divisor& tile_keys)
      : first_recent_(tile_keys.quotient_up(runs.sinks.size())),
        first_extra_(first_recent_ + tile_keys.quotient_up(runs.recent.size())),
        tiles_(std::max(1, first_extra_ + tile_keys.quotient_up(runs.extra.size()))),
        legs_{{runs.sinks.begin, runs.sinks.end},
              {runs.recent.begin - first_recent_ * tile_keys.value(), runs.recent.end},
              {runs.extra.begin - first_extra_ * tile_keys.value(), runs.extra.end}} {}

  __host__ __device__ int tiles() const { return tiles_; }
  __host__ __device__ bool is_extra(int tile) const { return tile >= first_extra_; }

  /// From the tile's first key to the end of its run.
  __host__ __device__ Span<int> keys_from(int tile, int tile_keys) const {
    const Leg& leg = legs_[(tile >= first_recent_) + (tile >= first_extra_)];
    return {leg.origin + tile * tile_keys, leg.end};
  }

  /// The tiles of the recent run that are full of `keys`.
  __host__ __device__ Span<int> tiles_within(Span<int> keys, const Divisor& tile_keys) const {
    const Leg& leg = legs_[1];
    keys = overlap(keys, {leg.origin + first_recent_ * tile_keys.value(), leg.end});
    if (keys.empty()) return {};
    return {tile_keys.quotient_up(keys.begin - leg.origin),
            tile_keys.quotient(keys.end - leg.origin)};
  }

 private:
  struct alignas(8) Leg {
    int origin;  // where tile 0 would start
    int end;
  };

  int first_recent_, first_extra_, tiles_;
  Leg legs_[3];
};

/// The results of a split's parts lie one after another in the workspace.
struct Split {
  int part, parts;
  int first_row;  // of part 0
};

struct Task {
  RowTile rows;  // none: the block has no more tasks
  int kv_head;
  Split split;
  int sequence;
  int first_query;  // rows.first_token, counted within the sequence
  int entry_keys;   // that an entry of its list names
  int64_t q_offset;
  KeyWalk walk;              // any other key may hold NaN, and is replaced by zeros
  Span<int> unmasked_tiles;  // every row sees every key of these
};

}  // namespace attnlab::cuda

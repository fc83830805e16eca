// Attention when a KV head has only a few rows. Memory bandwidth limits its speed.
//
// Work:   a task is a run of keys for as many KV heads as fill a 4 KiB memory page, so that it
//         reads long runs in every layout. One OnlineSoftmax holds the rows of all those heads.
// Bytes:  K and V go from the pages straight into registers, once for every four rows of a head.
//         A key group has one row from each of eight streams, which are each read upwards.
//         Prefetches run down a list of the groups, ahead of the loads: K, V, the next tile's K.
// Losses: dims that are no multiple of dim_step need a padded copy of each key. Arithmetic becomes
//         the limit with an f16 or fp8 cache, or from about seven rows to a head. A short task
//         mostly waits for its first tile, which nothing has prefetched.
#pragma once

#include "kernels/cpu/simd/key_group.h"
#include "kernels/cpu/simd/walk.h"

HWY_BEFORE_NAMESPACE();
namespace attnlab::cpu::HWY_NAMESPACE {

template <class Element, class Products>
class Decode {
 public:
  Decode(const Operands& operands, const Task& task)
      : operands_(operands),
        task_(task),
        walk_(operands, task),
        queries_{operands.scratch.queries, operands.widths.k / per_word, task.rows.size()},
        recent_{operands.scratch.values, operands.widths.v, task.rows.size()} {}

  void run() {
    load_queries();
    std::fill_n(outputs(0), task_.row_count() * operands_.widths.v, 0.0F);
    std::fill_n(recent_.data, task_.row_count() * operands_.widths.v, 0.0F);
    walk_.visit_tiles(max_tile_keys, *this);
    const RowWriter writer(operands_);
    for (int64_t row = 0; row < task_.row_count(); row += lanes)
      writer.write(task_, {row, std::min(row + lanes, task_.row_count())}, outputs(row));
  }

  void attend_tile(Span tile) {
    const Scores scores = walk_.scores(tile, {0, walk_.softmax.rows()});
    const int64_t count = task_.heads.size() * scores.keys.size() / keys_per_group;
    Group* const k = groups_.data();
    Group* const v = list(walk_.k, Turn::current, count, k);
    Group* const next_k = list(walk_.v, Turn::current, count, v);
    std::fill_n(next_k, far_groups, next_k[-1]);  // in case the next tile is short, or is none
    list(walk_.k, Turn::next, far_groups, next_k);

    multiply_tile<Side::k>(walk_.k, k, scores);
    walk_.softmax.template weigh<Products>(scores);
    multiply_tile<Side::v>(walk_.v, v, scores);
  }

 private:
  using Group = Rows<Element>;
  static constexpr int64_t per_word = Products::per_word;
  /// How many key groups ahead the prefetches run. At dim 128, near ones are 2 KiB or one group
  /// ahead, and far ones, on targets that have them, 16 KiB.
  static constexpr int64_t far_groups = 16 / sizeof(Element);
  static constexpr int64_t near_groups = sizeof(Element) == 1 ? 2 : 1;

  /// Visits a tile's key groups in memory order: the head or the key varies fastest, whichever has
  /// the smaller stride.
  struct Cursor {
    int64_t heads;
    int64_t keys;
    bool heads_first;
    int64_t head = 0;  ///< counted from the task's first
    int64_t slot = 0;

    bool done() const { return head == heads || slot == keys; }
    Span slots() const { return {slot, slot + keys_per_group}; }

    void advance() {
      if (heads_first) {
        if (++head == heads) head = 0, slot += keys_per_group;
      } else {
        slot += keys_per_group;
        if (slot == keys) slot = 0, ++head;
      }
    }
  };

  Cursor groups_of(const TileReader<Element>& reader, Turn turn) const {
    return {task_.heads.size(), reader.keys(turn), reader.heads_lie_closer()};
  }

  float* outputs(int64_t row) const { return operands_.scratch.outputs + row * operands_.widths.v; }

  void load_queries() const {
    float* const plain = operands_.scratch.keys;
    const int64_t words = queries_.words;
    for (int64_t head = 0; head < task_.heads.size(); ++head) {
      queries_.each_of(head, [&](int64_t first, auto set) HWY_ATTR {
        read_queries<Products>(operands_, {first, first + set.count}, plain);
        for (int64_t word = 0; word < words; word += lanes) {
          HWY_UNROLL(4)
          for (int64_t row = 0; row < set.count; ++row)
            store(load(plain + row * words + word), set.at(row, word));
        }
      });
    }
  }

  /// Moves a head's recent sums into its outputs, which must decay once for each tile.
  HWY_NOINLINE void add_recent(int64_t head, bool decays) const {
    const int64_t width = recent_.words;
    recent_.each_of(head, [&](int64_t first, auto set) HWY_ATTR {
      for (int64_t row = 0; row < set.count; ++row) {
        const Vector kept = splat(decays ? operands_.scratch.decay[first + row] : 1);
        float* const total = outputs(first + row);
        for (int64_t dim = 0; dim < width; dim += lanes) {
          store(hn::MulAdd(load(total + dim), kept, load(set.at(row, dim))), total + dim);
          store(splat(0), set.at(row, dim));
        }
      }
    });
  }

  /// Writes up to `most` of a tile's groups of keys or values. Returns their end.
  Group* list(const TileReader<Element>& reader, Turn turn, int64_t most, Group* to) const {
    const Group* const end = to + most;
    std::array<Group, max_decode_heads> heads;
    for (int64_t head = 0; head < task_.heads.size(); ++head)
      heads[head] = reader.in_place(turn, task_.heads.begin + head, {0, reader.keys(turn)});
    for (Cursor at = groups_of(reader, turn); !at.done() && to < end; at.advance())
      *to++ = heads[at.head].from(at.slot);
    return to;
  }

  /// Multiplies each key group with its head's rows.
  template <Side side>
  HWY_NOINLINE void multiply_tile(TileReader<Element>& reader, const Group* listed,
                                  const Scores scores) {
    const RowSets sets = side == Side::k ? queries_ : recent_;
    // Only the bound for float32 is so tight that a tile's values must be summed in two halves.
    const int64_t recent_keys =
        max_tile_keys / (operands_.problem.layer.dtype == DType::f32 ? 2 : 1);
    const bool copies = reader.copies_rows();
    for (Cursor at = groups_of(reader, Turn::current); !at.done(); at.advance(), ++listed) {
      KeyGroup<Element> group{*listed, listed[near_groups], listed[far_groups]};
      if (copies) group.rows = reader.current(task_.heads.begin + at.head, at.slots());
      sets.each_of(at.head, [&](int64_t first, auto set) HWY_ATTR {
        Column column = scores.column(first);
        if constexpr (side == Side::k) {
          column.data = column[at.slot];
          score_group<Products>(group, set, sets.words * per_word, column);
        } else {
          column.data = column[at.slot / per_word];
          accumulate_group<Products>(group, column, set, sets.words);
        }
        group.near = group.far = group.rows;  // only the first pass over a group prefetches
      });
      const int64_t done = at.slots().end;
      if (side == Side::v && (done == recent_keys || done == at.keys))
        add_recent(at.head, done <= recent_keys);
    }
  }

  const Operands& operands_;
  const Task& task_;
  Walk<Element> walk_;
  RowSets queries_;
  /// The rows' sums over the latest keys. Adding each key group to the outputs would round those
  /// more often than the error bound allows.
  RowSets recent_;
  std::array<Group, 2 * max_decode_heads * max_tile_keys / keys_per_group + far_groups> groups_;
};

}  // namespace attnlab::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

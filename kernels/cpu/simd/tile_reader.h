// Reads tiles of K and V from their pages.
#pragma once

#include "kernels/cpu/paged_rows.h"
#include "kernels/cpu/simd/rows.h"
#include "kernels/cpu/simd/unpack.h"
#include "kernels/cpu/tile_order.h"

HWY_BEFORE_NAMESPACE();
namespace attnlab::cpu::HWY_NAMESPACE {

enum class Turn { current, next };

/// The offsets in one array of the current tile's keys, and of the next one's for prefetching.
/// Tiles are padded by repeating their first and last key, so no offset is that of a slot that may
/// hold NaN. Keys come in the order of key_slots.
class TileOffsets {
 public:
  /// Makes `tile` the next tile, and the former next one current.
  void queue(const PagedRows& pages, CodePath code_path, Span tile) {
    now_ = 1 - now_;
    const int next = index(Turn::next);
    const Span padded = padded_tile(tile);
    counts_[next] = tile.empty() ? 0 : padded.size();
    if (tile.empty()) return;
    std::array<int64_t, max_tile_keys> by_key;
    pages.locate(tile, padded, by_key.data());
    const std::uint8_t* const slots = key_slots(code_path, padded);
    for (int64_t key = 0; key < padded.size(); ++key) offsets_[next][slots[key]] = by_key[key];
  }

  int64_t keys(Turn turn) const { return counts_[index(turn)]; }
  const int64_t* of(Turn turn) const { return offsets_[index(turn)].data(); }

 private:
  int index(Turn turn) const { return turn == Turn::current ? now_ : 1 - now_; }

  int now_ = 0;
  std::array<int64_t, 2> counts_{};
  std::array<std::array<int64_t, max_tile_keys>, 2> offsets_;
};

/// K's or V's tiles. Those of a format that is unpacked come as float32, from Scratch::staging.
template <class Element>
class TileReader {
 public:
  TileReader(const Operands& operands, const Task& task, Side side)
      : operands_(operands),
        task_(task),
        side_(side),
        dim_(operands.problem.layer.dim(side)),
        width_(side == Side::k ? operands.widths.k : operands.widths.v),
        arrays_(operands.buffers.cache),
        table_(operands.buffers.page_table + task.sequence * operands.problem.table_width),
        pages_(rows_at(operands.problem.pages.strides(side))),
        pad_(operands, dim_, width_) {
    const Layer& layer = operands.problem.layer;
    if (!std::is_same_v<Element, float> || !is_encoded(layer.kv_dtype)) return;
    unpack_.emplace(layer.codec(side), dim_);
    for (int64_t row = 0; row < max_tile_keys; ++row) staged_[row] = row * width_;
  }

  /// For the tiles that are queued from now on. None may be waiting.
  void turn_to_extra_keys() {
    arrays_ = operands_.buffers.extra;
    table_ =
        operands_.buffers.extra_page_table + task_.sequence * operands_.problem.extra_table_width;
    pages_ = rows_at(operands_.problem.pages.strides(side_));
  }

  void queue(Span tile) {
    rows_.queue(pages_, task_.code_path, tile);
    if (unpack_) scales_.queue(scale_rows(), task_.code_path, tile);
  }

  int64_t keys(Turn turn) const { return rows_.keys(turn); }
  bool heads_lie_closer() const { return pages_.heads_lie_closer(); }
  bool copies_rows() const { return pad_.copies() || unpack_; }

  /// Rows that are unpacked cannot be read in place, and all stand for the staging area here.
  Rows<Element> in_place(Turn turn, int64_t head, Span slots) const {
    static constexpr std::array<int64_t, max_tile_keys> zeros{};
    if (unpack_) return {staging(), zeros.data(), slots.size()};
    return {pick<Element>(arrays_.k, arrays_.v) + pages_.head_offset(head),
            rows_.of(turn) + slots.begin, slots.size()};
  }

  /// As in_place, but safe to read up to the padded width.
  Rows<Element> current(int64_t head, Span slots) {
    return unpack_ ? unpacked(*unpack_, head, slots) : pad_(in_place(Turn::current, head, slots));
  }
  Rows<Element> current(int64_t head) { return current(head, {0, keys(Turn::current)}); }

  Prefetcher next_prefetcher(int64_t head, int64_t steps) const {
    return {in_place(Turn::next, head, {0, keys(Turn::next)}), dim_, steps};
  }

 private:
  PagedRows rows_at(Strides strides) const {
    const Problem& problem = operands_.problem;
    return {table_, problem.pages.page_size, strides,
            is_listed(problem) ? operands_.scratch.listed : nullptr};
  }
  PagedRows scale_rows() const { return rows_at(operands_.problem.pages.scale_strides(side_)); }

  template <class T>
  const T* pick(const void* k, const void* v) const {
    return static_cast<const T*>(side_ == Side::k ? k : v);
  }
  const Element* staging() const {
    return reinterpret_cast<const Element*>(operands_.scratch.staging);
  }

  PackedRows packed(Turn turn, int64_t head, Span slots) const {
    const int64_t scale_offset = scale_rows().head_offset(head);
    const auto beside = [&](const void* k, const void* v) {
      const auto* const array = pick<std::byte>(k, v);
      return array == nullptr ? array : array + scale_offset;
    };
    return {pick<std::byte>(arrays_.k, arrays_.v) + pages_.head_offset(head),
            beside(arrays_.k_scales, arrays_.v_scales),
            beside(arrays_.k_biases, arrays_.v_biases),
            rows_.of(turn) + slots.begin,
            scales_.of(turn) + slots.begin,
            intersect(slots, {0, keys(turn)}).size()};
  }

  /// Prefetches the same slots of the next tile meanwhile.
  HWY_NOINLINE Rows<Element> unpacked(const RowUnpacker& unpack, int64_t head, Span slots) {
    if (dim_ < width_) std::fill_n(operands_.scratch.staging, slots.size() * width_, 0.0F);
    unpack(packed(Turn::current, head, slots), packed(Turn::next, head, slots),
           operands_.scratch.staging, width_);
    return {staging(), staged_.data(), slots.size()};
  }

  const Operands& operands_;
  const Task& task_;
  Side side_;
  int64_t dim_, width_;
  CacheArrays arrays_;
  const std::int32_t* table_;
  PagedRows pages_;
  RowPadder<Element> pad_;
  std::optional<RowUnpacker> unpack_;
  TileOffsets rows_, scales_;
  std::array<int64_t, max_tile_keys> staged_;
};

}  // namespace attnlab::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

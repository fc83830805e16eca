// The loop over keys that prefill and decode share.
#pragma once

#include "kernels/cpu/simd/output.h"
#include "kernels/cpu/simd/softmax.h"
#include "kernels/cpu/simd/tile_reader.h"

HWY_BEFORE_NAMESPACE();
namespace attnlab::cpu::HWY_NAMESPACE {

/// What a task carries from tile to tile, apart from its queries and outputs.
template <class Element>
struct Walk {
  Walk(const Operands& operands, const Task& task)
      : softmax(operands, task),
        k(operands, task, Side::k),
        v(operands, task, Side::v),
        operands_(operands),
        code_path_(task.code_path) {}

  /// Calls code_path.attend_tile(keys) for each tile in which any row sees a key. No other is read.
  template <class PrefillOrDecode>
  void visit_tiles(int64_t tile_keys, PrefillOrDecode& code_path) {
    for (const Segment segment : segments) {
      const bool listed = is_listed(operands_.problem);
      if (segment == Segment::sinks && operands_.problem.layer.spec.sink_tokens == 0 && !listed)
        continue;
      const Span keys = softmax.enter(segment);
      if (listed && segment == Segment::recent && !keys.empty())
        k.turn_to_extra_keys(), v.turn_to_extra_keys();
      Span next = queue_from(keys.begin, keys, tile_keys);
      while (!next.empty()) {
        const Span tile = next;
        next = queue_from(tile.end, keys, tile_keys);
        code_path.attend_tile(tile);
      }
    }
  }

  /// Scratch for the scores of `keys`, a part of the current tile. Decode must give all of it.
  Scores scores(Span keys, Span rows) const {
    const Span padded = padded_tile(keys);
    return {operands_.scratch.scores, padded, rows, key_slots(code_path_, padded)};
  }

  OnlineSoftmax softmax;
  TileReader<Element> k;
  TileReader<Element> v;

 private:
  /// Queues the next tile that a mask does not hide from every row.
  Span queue_from(int64_t begin, Span keys, int64_t tile_keys) {
    Span tile = tile_from(code_path_, {begin, keys.end}, tile_keys);
    while (!tile.empty() && mask_hides_all(operands_, tile, {0, softmax.rows()}))
      tile = tile_from(code_path_, {tile.end, keys.end}, tile_keys);
    k.queue(tile);
    v.queue(tile);
    return tile;
  }

  const Operands& operands_;
  CodePath code_path_;
};

}  // namespace attnlab::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

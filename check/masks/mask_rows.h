// Rows of a mask, in words and as a picture.
#pragma once

#include <span>
#include <string>

#include "core/attention/layer.h"

namespace attnlab::conformance {

struct MaskRow {
  int64_t position = 0;
  std::vector<bool> sees;  ///< [kv_len]

  bool operator==(const MaskRow&) const = default;
};

MaskRow mask_row(const Spec& spec, int64_t position, int64_t kv_len);

/// Such as "keys 0..3, 905..5000".
std::string format_keys(const MaskRow& row);

/// '#' for a key that is seen and '.' for one that is not. Long rows are cut down to the keys near
/// their edges.
std::string draw_mask(std::span<const MaskRow> rows);

/// The same rows of two masks.
struct MaskPair {
  std::vector<MaskRow> expected;
  std::vector<MaskRow> actual;

  bool differs() const { return expected != actual; }
  /// The first row that differs: "query 5000 sees keys 904..5000, but should see keys 905..5000".
  std::string describe() const;
  /// Side by side, with '+' for a key too many and '-' for one that is missing.
  std::string draw() const;
};

/// Up to 8 consecutive rows of `count`, around `row`.
std::vector<int64_t> rows_to_draw(int64_t row, int64_t count);

}  // namespace attnlab::conformance

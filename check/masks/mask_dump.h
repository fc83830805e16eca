// Masks as other programs dump them. docs/masks.md gives the forms.
#pragma once

#include "core/formats/case_file.h"

namespace attnlab::conformance {

/// [slices, queries, keys]: each slice, such as a head, must be the same right mask.
struct MaskDump {
  int64_t slices = 0;
  int64_t queries = 0;
  int64_t keys = 0;
  bool additive = false;
  std::vector<bool> flagged;  ///< entries that are true or, if additive, hugely negative
  std::string flaw;           ///< an addend that breaks any attention, such as NaN
  LayerSettings metadata;
};

inline constexpr int64_t max_mask_text_bytes = 256 << 20;

/// The last two axes are queries and keys. Each throws BadInput.
MaskDump to_mask_dump(const Tensor& tensor);
MaskDump parse_mask_text(std::string_view text);
/// A name that ends in .safetensors is read as such, and any other as text.
MaskDump read_mask_dump(const Path& path);

}  // namespace attnlab::conformance

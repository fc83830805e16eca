// Other programs' masks, dumped or built on demand: reading and judging them, and naming a mask in
// other libraries' words. docs/masks.md gives the forms.
#pragma once

#include "check/check.h"
#include "check/report.h"
#include "core/attention/case.h"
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
  std::vector<std::string> notes;  ///< for the user: what was passed over
  /// The same text, without a first row or column that may be labels.
  std::vector<MaskDump> other_readings;
};

/// This or less hides a key. Smaller addends are a bias, such as ALiBi's.
inline constexpr double hiding_addend = -1000;
inline constexpr int64_t max_mask_text_bytes = 256 << 20;

/// The last two axes are queries and keys. Each throws BadInput.
MaskDump to_mask_dump(const Tensor& tensor);
MaskDump parse_mask_text(std::string_view text);
/// A name that ends in .safetensors is read as such, and any other as text.
MaskDump read_mask_dump(const Path& path);

struct MaskRules {
  Spec spec;
  std::optional<int64_t> q_offset;  ///< by default bottom-right
  /// Of a boolean mask. If absent, whichever fits better; the diagnosis says which.
  std::optional<bool> true_is_visible;
};

/// Exact: every entry must be right. Undecided if only another reading of the dump is.
CheckResult judge_mask(const MaskDump& dump, const MaskRules& rules);

inline constexpr Features mask_features =
    ATTNLAB_WINDOW | ATTNLAB_SINK_TOKENS | ATTNLAB_NON_CAUSAL | ATTNLAB_PREFIX | ATTNLAB_LOOKAHEAD |
    ATTNLAB_LOCAL_BLOCK | ATTNLAB_Q_OFFSET | ATTNLAB_EMPTY_ROWS | ATTNLAB_LSE;

/// Returns [..., q_len, kv_len], boolean or additive. May throw like a Subject.
using BuildMask = std::function<Tensor(const Layer&, const Lengths&)>;

/// One polarity must hold for all the masks. If it is not given, it is the one that the first masks
/// fit.
Report check_mask_builder(const BuildMask& build, const CheckOptions& options,
                          std::optional<bool> true_is_visible);

inline constexpr int64_t max_drawn_length = 1 << 24;

/// A drawing of the mask, and a table of the parameters that give it in other libraries. Throws
/// BadInput.
std::string show_mask(const Spec& spec, const Lengths& lengths);

}  // namespace attnlab::conformance

#include "check/masks/masks.h"

#include "check/masks/mask_rows.h"
#include "core/attention/terms.h"
#include "core/support/integer.h"
#include "core/support/text.h"

namespace attnlab::conformance {
namespace {

constexpr auto explicit_mask = "needs an explicit mask";

/// Other libraries' words for one mask. Most count the keys on each side of the query, and leave
/// the query's own key out of the window.
class Dialects {
 public:
  Dialects(const Spec& spec, const Lengths& lengths)
      : spec_(spec),
        sinks_(spec.window ? spec.sink_tokens : 0),
        left_(spec.window.value_or(0) - 1),
        right_(spec.causal ? 0 : spec.lookahead.value_or(-1)),
        band_(uses_only(ATTNLAB_WINDOW | ATTNLAB_NON_CAUSAL | ATTNLAB_LOOKAHEAD)),
        anywhere_(band_ && left_ < 0 && right_ < 0),
        bottom_right_(anywhere_ || lengths.q_offset == lengths.kv_len - lengths.q_len),
        top_left_(anywhere_ || lengths.q_offset == 0) {}

  Table table() const {
    return {{"library", "parameters", "note"},
            by_position("transformers", "sliding_window", "attention_chunk_size"),
            by_position("llama.cpp", "n_swa", "swa_type=CHUNKED, n_swa"),
            mlx_lm(),
            {"FlashAttention",
             when(bottom_right_, "causal={}, window_size=({}, {})", python(spec_.causal), left_,
                  right_),
             "bottom-right; an empty row's lse is +inf in version 2"},
            {"FlashInfer",
             when(bottom_right_ && right_ <= 0, "causal={}, window_left={}", python(right_ == 0),
                  left_),
             "bottom-right; lse is in base 2"},
            cudnn(),
            jax(),
            {"PyTorch SDPA",
             when(top_left_ && left_ < 0 && right_ <= 0, "is_causal={}", python(right_ == 0)),
             "is_causal is top-left; in attn_mask, True is visible"},
            onnx()};
  }

 private:
  using Row = std::vector<std::string>;

  /// A softcap changes no mask. Any other term might, so it must be listed.
  bool uses_only(Features features) const {
    return (features_of({.spec = spec_}) & ~(features | ATTNLAB_SOFTCAP)) == 0;
  }

  static const char* python(bool value) { return value ? "True" : "False"; }

  template <class... Args>
  std::string when(bool expressible, fmt::format_string<Args...> format, Args&&... args) const {
    return band_ && expressible ? fmt::format(format, std::forward<Args>(args)...) : explicit_mask;
  }

  Row by_position(const char* library, const char* window, const char* block) const {
    const bool blocks_alone = spec_.local_block && uses_only(ATTNLAB_LOCAL_BLOCK);
    return {library,
            blocks_alone
                ? fmt::format("{}={}", block, *spec_.local_block)
                : when(right_ == 0, "{}",
                       left_ < 0 ? "causal, no window" : fmt::format("{}={}", window, left_ + 1)),
            "by position"};
  }

  Row mlx_lm() const {
    if (sinks_ > 0 && uses_only(ATTNLAB_WINDOW | ATTNLAB_SINK_TOKENS)) {
      return {"mlx-lm",
              fmt::format("RotatingKVCache(max_size={}, keep={})", left_ + 1 + sinks_, sinks_),
              "while decoding"};
    }
    return {"mlx-lm",
            when(right_ == 0, "window_size={}", left_ < 0 ? "None" : std::to_string(left_ + 1)),
            "by position"};
  }

  Row cudnn() const {
    std::vector<std::string> parts{bottom_right_ && !top_left_ ? "diagonal_alignment=BOTTOM_RIGHT"
                                                               : "diagonal_alignment=TOP_LEFT"};
    if (left_ >= 0) parts.push_back(fmt::format("diagonal_band_left_bound={}", left_ + 1));
    if (right_ >= 0) parts.push_back(fmt::format("diagonal_band_right_bound={}", right_));
    return {"cuDNN", when(bottom_right_ || top_left_, "{}", join(parts, ", ")),
            "top-left by default"};
  }

  Row jax() const {
    const std::string window =
        left_ < 0 ? "" : fmt::format(", local_window_size=({}, {})", left_, right_);
    const bool expressible = top_left_ && (left_ < 0 ? right_ <= 0 : right_ >= 0);
    return {"JAX", when(expressible, "is_causal={}{}", python(right_ == 0), window), "top-left"};
  }

  Row onnx() const {
    std::string parameters = fmt::format("is_causal={}", spec_.causal ? 1 : 0);
    if (left_ >= 0) parameters += fmt::format(", left_window_size={}", left_);
    if (!spec_.causal && right_ >= 0) parameters += fmt::format(", right_window_size={}", right_);
    return {
        "ONNX Attention", when(top_left_ || bottom_right_, "{}", parameters),
        top_left_ ? "opset 25, with no past_key" : "opset 25, with the earlier keys as past_key"};
  }

  const Spec& spec_;
  int64_t sinks_;
  int64_t left_, right_;  ///< keys on each side of the query; -1: all
  bool band_;             ///< the mask is fully described by left_ and right_
  bool anywhere_;         ///< every key is visible, so the queries' positions do not matter
  bool bottom_right_, top_left_;
};

}  // namespace

std::string show_mask(const Spec& spec, const Lengths& lengths) {
  validate(spec);
  require_range("q_len", lengths.q_len, 1, max_drawn_length);
  require_range("kv_len", lengths.kv_len, 1, max_drawn_length);
  require_range("q_offset", lengths.q_offset, -max_position, max_position);

  constexpr int64_t most_rows = 40;
  constexpr int64_t rows_at_each_end = 6;
  std::vector<MaskRow> rows;
  for (int64_t index = 0; index < lengths.q_len; ++index) {
    if (lengths.q_len > most_rows && index == rows_at_each_end)
      index = lengths.q_len - rows_at_each_end;
    rows.push_back(mask_row(spec, lengths.q_offset + index, lengths.kv_len));
  }
  return draw_mask(rows) + "\n" + format_table(Dialects(spec, lengths).table());
}

}  // namespace attnlab::conformance

#include "check/diagnosis/diagnosis.h"

#include <algorithm>
#include <cmath>

#include "check/diagnosis/reading.h"
#include "reference/visibility.h"

namespace attnlab::conformance {
namespace {

/// Each channel in units of the smallest that is not 0. The true unit is unknown, since it depends
/// on the number of keys seen.
std::vector<int64_t> levels_of(std::span<const double> channels, double least) {
  double unit = INFINITY;
  for (const double value : channels) {
    if (std::abs(value) > least) unit = std::min(unit, std::abs(value));
  }
  std::vector<int64_t> levels;
  for (const double value : channels) {
    // The nudge keeps a ratio such as 1.5 from rounding either way.
    levels.push_back(
        std::abs(value) > least ? std::llround(value / unit + std::copysign(0.1, value)) : 0);
  }
  return levels;
}

class MaskRecovery {
 public:
  MaskRecovery(const Case& item, const Discrepancy& place, const AskProbe& ask, double mark,
               bool reversed)
      : ask_(ask), mark_(mark), reversed_(reversed), head_(place.head), v_dim_(item.layer.v_dim) {
    const QueryPlace query = place_of(item, place.token);
    const Lengths& lengths = item.sequences[query.request];
    const CaseTokens tokens(item);
    const SequenceData data = sequence_data(item.layer, tokens, query.request, lengths.kv_len);
    kv_len_ = lengths.kv_len + data.extra_len;
    for (const int64_t index : rows_to_draw(query.index, lengths.q_len)) {
      MaskRow row{lengths.q_offset + index, std::vector<bool>(kv_len_)};
      for (const int64_t key : QueryView(item.layer, data, row.position, head_).keys())
        row.sees[key] = true;
      masks_.expected.push_back(row);
      tokens_.push_back(place.token - query.index + index);
    }
    masks_.actual = masks_.expected;
  }

  std::optional<MaskPair> run() {
    return kv_len_ > 0 && settle(0, kv_len_) ? std::optional(masks_) : std::nullopt;
  }

 private:
  bool settle(int64_t begin, int64_t end) {
    const Probe probe{begin, end, v_dim_, mark_, reversed_};
    const std::optional<Tensor> out = --calls_left_ >= 0 ? ask_(probe) : std::nullopt;
    if (!out) return false;
    bool settled = true;
    for (size_t row = 0; row < tokens_.size(); ++row) {
      const std::vector<double> heads = out->rows(tokens_[row], 1).values();
      const auto channels = std::span(heads).subspan(head_ * v_dim_, v_dim_);
      if (!std::ranges::all_of(channels, [](double value) { return std::isfinite(value); }))
        return false;
      const std::vector<int64_t> levels =
          levels_of(channels, mark_ / static_cast<double>(kv_len_) / 4);
      if ((reversed_ ? levels.front() : levels.back()) != 0) return false;
      settled = settle_row(probe, row, levels) && settled;
    }
    if (settled) return true;
    const int64_t middle = (begin + end) / 2;
    return settle(begin, middle) && settle(middle, end);
  }

  /// Tries three guesses at which keys of a long stretch the row saw: the right ones, none and all.
  bool settle_row(const Probe& probe, size_t row, const std::vector<int64_t>& levels) {
    const auto adopt = [&](const auto& sees) {
      std::vector<double> sums(v_dim_);
      for (int64_t key = probe.begin; key < probe.end; ++key) {
        masks_.actual[row].sees[key] = sees(key);
        if (sees(key)) probe.mark(key, sums);
      }
      return levels_of(sums, 0) == levels;
    };
    if (probe.is_one_hot()) {
      adopt([&](int64_t key) { return levels[probe.channel(key - probe.begin)] != 0; });
      return true;
    }
    return adopt([&](int64_t key) -> bool { return masks_.expected[row].sees[key]; }) ||
           adopt([](int64_t) { return false; }) || adopt([](int64_t) { return true; });
  }

  const AskProbe& ask_;
  double mark_;
  bool reversed_;
  int64_t head_, v_dim_, kv_len_ = 0;
  std::vector<int64_t> tokens_;
  MaskPair masks_;
  int calls_left_ = 100;
};

}  // namespace

std::optional<MaskPair> recover_mask(const Case& item, const Discrepancy& place,
                                     const AskProbe& ask, bool reversed) {
  const std::optional<double> mark = probe_mark_of(item);
  // A sink logit would take an unknown share of each mark.
  if (item.layer.v_dim < 8 || !mark || !item.layer.sink_logits.empty()) return std::nullopt;
  return MaskRecovery(item, place, ask, *mark, reversed).run();
}

}  // namespace attnlab::conformance

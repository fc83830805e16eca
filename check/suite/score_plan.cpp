// Rounding a score to bf16 is allowed, and its error grows with the score. So the keys that carry a
// row's weight keep their scores near 0, and it is the others that lie far below.
#include "check/suite/score_plan.h"

#include <algorithm>
#include <cmath>

#include "core/attention/visible_keys.h"
#include "core/support/random.h"

namespace attnlab::conformance {
namespace {

constexpr double usual_noise = 1.5;
/// A cap up to this bends scores near 0 enough to show. A larger one has to be saturated.
constexpr double gentle_cap = 10;
/// Takes the loud keys of some rows to scores from 56 to 126, and so far apart that one of them has
/// all the weight, however they are rounded.
constexpr double towering = 56;
constexpr double usual_spike = 16;

class ScorePlanner {
 public:
  explicit ScorePlanner(const Trial& trial)
      : trial_(trial), spec_(trial.layer.spec), random_{trial.seed, 4} {}

  ScorePlan plan() && {
    const double scale = std::max(std::abs(trial_.layer.scale()), 1e-3);
    plan_.first_channel = 2 / std::sqrt(scale);
    choose_noise_and_boost();
    int64_t longest = -1;
    for (const Lengths& lengths : trial_.sequences) {
      const size_t first = plan_.offsets.size();
      plan_.offsets.resize(first + lengths.kv_len);
      offsets_ = std::span(plan_.offsets).subspan(first);
      if (lengths.kv_len > 0) set_offsets(lengths);
      if (lengths.q_len == 0 || lengths.kv_len <= longest) continue;
      longest = lengths.kv_len;
      plan_.lses = {lse_of_last_query(lengths)};
    }
    // Sink logits stay ordinary there, so that they meet scores far from their own size.
    if (trial_.scores >= Scores::high) {
      plan_.first_channel = std::sqrt(extreme_score() / scale);
      const auto keys = static_cast<double>(std::max<int64_t>(trial_.most_visible_keys(), 1));
      plan_.lses = {trial_.scores == Scores::by_row ? std::log(keys) + capped(-8) : 0};
      // Beside an ordinary one, low scores have no weight, and nothing shows how they were summed.
      if (trial_.scores == Scores::low) plan_.lses.push_back(-2 * extreme_score());
    }
    return std::move(plan_);
  }

 private:
  int64_t rows() const {
    int64_t queries = 0;
    for (const Lengths& lengths : trial_.sequences) queries += lengths.q_len;
    return queries * trial_.layer.q_heads;
  }

  bool has_sink_logit() const {
    return std::ranges::any_of(head_terms(), [&](const HeadTerm& row) {
      return !row.adds_to_scores && trial_.has(row.term);
    });
  }

  /// Whether it stays the same in every key, whatever their other channels.
  bool keeps_score_channel() const {
    const Layer& layer = trial_.layer;
    return !layer.kv_dtype.grouping && !(layer.latent && layer.v_dim == layer.head_dim);
  }

  /// Saturated scores are large, and would swallow what is added to them in a 16-bit dtype.
  bool saturates() const { return spec_.softcap > gentle_cap && !trial_.adds_to_scores(); }

  /// In f16, q.k itself must fit, since eager attention stores it.
  double extreme_score() const {
    const double in_f16 = 25'600 * std::min(std::abs(trial_.layer.scale()), 1.0);
    return has_format_within(trial_, 65'504) ? in_f16 : 51'200;
  }

  void choose_noise_and_boost() {
    const Scores scores = trial_.scores;
    if (scores == Scores::by_row) {
      plan_.boosts = {{-1}, {1}, {-8 / extreme_score()}};
      // Beside a sink logit, a low row has no weight left for its marks.
      if (has_sink_logit()) plan_.boosts = {{1}, {-8 / extreme_score()}};
    }
    if (scores == Scores::equal && !keeps_score_channel()) plan_.boosts = {{0}};
    if (scores == Scores::equal || scores >= Scores::high) return;
    plan_.noise = scores == Scores::sink_key ? usual_noise / 3 : usual_noise;
    if (scores == Scores::normal || scores == Scores::rising || has_format_within(trial_, 448))
      return;
    // Large scores would swallow what is added to them in a 16-bit dtype.
    const bool has_room = !trial_.adds_to_scores() || trial_.layer.dtype == DType::f32;
    if (scores == Scores::focused && !spec_.softcap && has_room && rows() >= 4)
      plan_.boosts = {{}, {}, {}, {}, {towering, 0}};
    if (trial_.adds_to_scores()) return;
    if (scores == Scores::sink_key) {
      plan_.boosts.push_back({has_format_within(trial_, 65'504) ? 1.2 : 1.5});
    } else if (saturates()) {
      const double saturating = 3 * std::min(spec_.softcap.value_or(0), 100.0);
      plan_.boosts.push_back({2 * saturating, saturating});
    } else if (scores != Scores::focused) {
      plan_.boosts.push_back({7.5});
    }
    // A mask that adds a finite number lets such a spike through. Loud keys score exactly 0 here.
    if (scores == Scores::hidden_spike && !spec_.softcap && !has_narrow_sums(trial_))
      plan_.boosts.push_back({extreme_score() / usual_spike, 0});
  }

  void set(int64_t key, double offset) {
    if (0 <= key && key < std::ssize(offsets_)) offsets_[key] = offset;
  }

  int64_t first_key_of_last_query(const Lengths& lengths) const {
    return first_recent_key(spec_, lengths.q_offset + lengths.q_len - 1);
  }

  void set_offsets(const Lengths& lengths) {
    switch (trial_.scores) {
      case Scores::normal:
        return;
      case Scores::equal:
        // As low as a cap allows, or else below 0, so that padding that is let in by mistake takes
        // much of the weight. Beside a sink logit, rounding a larger cap would spoil a probe.
        if (!trial_.adds_to_scores() && keeps_score_channel())
          std::ranges::fill(offsets_, spec_.softcap.value_or(INFINITY) <= 50
                                          ? -10 * spec_.softcap.value_or(0)
                                          : -8);
        return;
      case Scores::high:
      case Scores::low:
      case Scores::by_row:
        std::ranges::fill(offsets_,
                          trial_.scores == Scores::low ? -extreme_score() : extreme_score());
        return;
      case Scores::rising:
        return rise(lengths);
      case Scores::sink_key:
        return add_sink_key(lengths);
      default:
        focus(lengths);
        add_spikes(lengths);
    }
  }

  /// They reach 0 at the first query, so that every row's weight lies on scores near 0.
  void rise(const Lengths& lengths) {
    const int64_t top = std::min(lengths.q_offset, lengths.kv_len);
    const int64_t first = first_recent_key(spec_, top);
    for (int64_t key = 0; key < top; ++key)
      set(key, -120 * std::min(1.0, static_cast<double>(top - key) /
                                        static_cast<double>(std::max<int64_t>(top - first, 1))));
  }

  void add_sink_key(const Lengths& lengths) {
    const int64_t key = spec_.sink_tokens > 0 ? 0 : first_key_of_last_query(lengths);
    std::ranges::fill(offsets_, -10);
    set(key, 0);
    if (key < lengths.kv_len)
      plan_.sink_keys.push_back(std::ssize(plan_.offsets) - lengths.kv_len + key);
  }

  double capped(double score) const {
    return spec_.softcap ? *spec_.softcap * std::tanh(score / *spec_.softcap) : score;
  }

  /// The offset that the cap turns into `score`, or as near to it as it can.
  double before_cap(double score) const {
    if (!spec_.softcap) return score;
    return *spec_.softcap * std::atanh(std::clamp(score / *spec_.softcap, -0.999, 0.999));
  }

  /// About five loud keys in each query's reach, and those at its edges, take six sevenths of the
  /// weight.
  void focus(const Lengths& lengths) {
    int64_t reach = std::min(lengths.kv_len, longest_reach(spec_).value_or(lengths.kv_len));
    if (trial_.has_standard_term()) reach = std::min<int64_t>(reach, 128);  // ALiBi hides the rest
    const int64_t period = std::max<int64_t>(1, reach / 5);
    // A gentle cap is to bend the loud scores, and a boost is to take them past a large one.
    const double cap = spec_.softcap.value_or(0);
    const bool graded = cap == 0 && trial_.scores == Scores::focused;  // for towering rows
    const double loud = saturates() ? 3.75 : cap > gentle_cap ? 0 : graded ? 1.5 : 0.63 * cap;
    const double quiet =
        saturates() ? -2 * loud : loud - std::log(6.0 * static_cast<double>(period));
    std::ranges::fill(offsets_, before_cap(quiet));

    int64_t turn = 0;
    const auto set_loud = [&](int64_t key) {
      set(key, graded ? loud + static_cast<double>(turn++ * 4 % 9 - 4) / 8 : before_cap(loud));
    };
    for (int64_t begin = 0; begin < lengths.kv_len; begin += period)
      set_loud(begin + random_.below(period));
    // The first and last few tiles often have code of their own.
    const auto nearby = [&] { return std::llround(std::pow(period, random_.uniform())); };
    if (period > 16) {
      set_loud(first_key_of_last_query(lengths) + nearby());
      set_loud(lengths.kv_len - 1 - nearby());
    }
    for (int64_t key = 0; key < lengths.kv_len; key += spec_.local_block.value_or(lengths.kv_len))
      set_loud(key);
    for (int64_t key = 1; key < period; key *= 4) {
      if (key >= lengths.q_offset) set_loud(key);  // for the first rows of a prompt
    }
    for (const int64_t key : {spec_.sink_tokens - 1, first_key_of_last_query(lengths),
                              lengths.q_offset, lengths.kv_len - 1})
      set_loud(key);
    if (graded) set(lengths.q_offset, loud + 0.75);  // it has no equal in a towering row
  }

  void add_spikes(const Lengths& lengths) {
    const int64_t first = first_key_of_last_query(lengths);
    const int64_t last = lengths.kv_len - 1;
    // What is added may cancel a spike, but not the error of rounding it.
    const double height = trial_.adds_to_scores() ? 6 : usual_spike;
    const auto spike = [&](int64_t higher, int64_t lower) {
      set(lower, height - 2.75), set(higher, height);
    };
    if (trial_.scores == Scores::early_spike) spike(first, (first + last) / 2);
    if (trial_.scores == Scores::late_spike)
      spike(last - (last - first) / 8, last - (last - first) / 4);
    if (trial_.scores == Scores::hidden_spike) {
      const int64_t before_window = first_recent_key(spec_, lengths.q_offset) - 1;
      spike(before_window >= spec_.sink_tokens ? before_window : -1, lengths.q_len > 1 ? last : -1);
    }
  }

  double lse_of_last_query(const Lengths& lengths) const {
    double total = 0;
    for (const Segment segment : segments) {
      const Span keys =
          visible_keys(spec_, lengths.kv_len, lengths.q_offset + lengths.q_len - 1, segment);
      double offset = NAN;
      double weight = 0;
      for (int64_t key = keys.begin; key < keys.end; ++key) {
        if (offsets_[key] != offset) {
          offset = offsets_[key];
          weight = std::exp(capped(offset));
        }
        total += weight;
      }
    }
    return total > 0 ? std::log(total) + plan_.noise * plan_.noise / 4 : 0;
  }

  const Trial& trial_;
  const Spec& spec_;
  Random random_;
  ScorePlan plan_;
  std::span<double> offsets_;  ///< of the sequence at hand
};

}  // namespace

bool has_format_within(const Trial& trial, double largest) {
  const auto is_within = [&](Format format) { return limits_of(format).largest <= largest; };
  const Precision& precision = trial.conventions.precision;
  return (trial.layer.dtype == DType::f16 && is_within(Format::f16)) ||
         (trial.layer.converts_kv() && is_within(Format::fp8)) || is_within(precision.products) ||
         is_within(precision.weights) || is_within(precision.accumulator);
}

bool has_narrow_sums(const Trial& trial) {
  return limits_of(trial.conventions.precision.accumulator).underflow > 0;
}

ScorePlan plan_scores(const Trial& trial) { return ScorePlanner(trial).plan(); }

}  // namespace attnlab::conformance

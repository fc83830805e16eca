#include <algorithm>
#include <cmath>

#include "check/diagnosis/diagnosis.h"

namespace attnlab::conformance {

std::string wrong_channels(const Expected& expected, const Tensor& out) {
  const std::vector<double> actual = out.values();
  const int64_t width = expected.v_dim;
  std::vector<double> worst_ratios(width);
  std::vector<bool> all_zero(width, true);
  for (size_t i = 0; i < actual.size(); ++i) {
    const double error =
        std::isfinite(actual[i]) ? std::abs(actual[i] - expected.out[i]) : INFINITY;
    if (error > 0)
      worst_ratios[i % width] = std::max(worst_ratios[i % width], error / expected.out_bound[i]);
    if (actual[i] != 0) all_zero[i % width] = false;
  }
  int64_t first = width;
  int64_t last = -1;
  int64_t far_off = 0;
  for (int64_t channel = 0; channel < width; ++channel) {
    if (worst_ratios[channel] <= 1) continue;
    first = std::min(first, channel);
    last = channel;
    far_off += worst_ratios[channel] > 3 ? 1 : 0;
  }
  // An error that is spread over all channels leaves a few of them right by chance, but not a run.
  const int64_t run = last - first + 1;
  if (run <= 0 || 4 * far_off < 3 * run || width - run < 8) return "";
  const bool zero =
      std::all_of(all_zero.begin() + first, all_zero.begin() + last + 1, std::identity{});
  return fmt::format(
      "{} of out {} {}, and the others are right",
      run == 1 ? fmt::format("channel {}", first) : fmt::format("channels {}..{}", first, last),
      run == 1 ? "is" : "are", zero ? "0" : "wrong");
}

}  // namespace attnlab::conformance

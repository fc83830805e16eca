#include "check/screen.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "check/diagnosis/reading.h"
#include "core/attention/visible_keys.h"
#include "core/run/run_case.h"
#include "core/support/parallel_for.h"
#include "kernels/registry.h"
#include "reference/expected.h"

namespace attnlab::conformance {
namespace {

/// The rows that the oracle judges in a few milliseconds.
int64_t affordable_rows(const Case& item) {
  const Layer& layer = item.layer;
  const int64_t longest = item.longest_kv_len();
  const int64_t reach = longest_reach(layer.spec).value_or(longest);
  const int64_t keys = layer.spec.causal ? std::min(longest, 128 + reach) : longest;
  const int64_t work = layer.q_heads * (keys + 8) * (layer.head_dim + layer.v_dim + 64);
  return std::clamp<int64_t>((1 << 21) / work, 4, 256);
}

/// For each token, its largest difference in any head, as a share of that head's largest value.
std::vector<double> differences(const Output& left, const Output& right, bool compare_lse) {
  const Shape& shape = left.out.shape();
  std::vector<double> all(shape[0]);
  std::vector<double> ours(shape[1] * shape[2]);
  std::vector<double> theirs(ours.size());
  for (int64_t token = 0; token < shape[0]; ++token) {
    const auto note = [&](const Tensor& one, const Tensor& other, int64_t width, double least) {
      const std::span first = std::span(ours).first(shape[1] * width);
      const std::span second = std::span(theirs).first(first.size());
      widen(one.dtype(), one.row(token), first);
      widen(other.dtype(), other.row(token), second);
      all[token] = std::max(all[token], relative_difference(first, second, width, least));
    };
    note(left.out, right.out, shape[2], 0);
    if (compare_lse && right.lse.elements() > 0) note(left.lse, right.lse, 1, 1);
  }
  return all;
}

}  // namespace

const Kernel& screening_kernel() {
  static const std::unique_ptr<Kernel> kernel = std::move(make_kernels(DeviceKind::cpu).front());
  return *kernel;
}

std::vector<int64_t> rows_to_judge(const Case& item, const Output& output, bool compare_lse) {
  std::vector<int64_t> tokens(item.q.shape()[0]);
  std::iota(tokens.begin(), tokens.end(), 0);
  const int64_t most = affordable_rows(item);
  if (std::ssize(tokens) <= most) return tokens;

  const RunOptions run{
      .cache = {.page_size = item.longest_kv_len() < 16 ? 1 : 16, .filler = Filler::none},
      .kernel = {.threads = hardware_threads()},
      .chunk = 4096};
  std::vector<double> suspicion;
  try {
    suspicion = differences(run_case(screening_kernel(), item, run), output, compare_lse);
  } catch (const Unsupported&) {
    return tokens;
  }
  std::set<int64_t> rows = even_spread(most / 2, std::ssize(tokens));
  std::ranges::partial_sort(tokens, tokens.begin() + most / 2, std::greater{},
                            [&](int64_t token) { return suspicion[token]; });
  rows.insert(tokens.begin(), tokens.begin() + most / 2);
  return {rows.begin(), rows.end()};
}

std::vector<int64_t> diluted(const std::vector<int64_t>& rows, int64_t tokens) {
  std::set<int64_t> more = even_spread(std::min(8 * std::ssize(rows), tokens), tokens);
  more.insert(rows.begin(), rows.end());
  return {more.begin(), more.end()};
}

}  // namespace attnlab::conformance

// Exact tests of a mask. When all of a row's scores are equal, its output is the plain mean of the
// values that it saw, so values that mark the keys show which those were.
#pragma once

#include "reference/expected.h"

namespace attnlab::conformance {

/// Clear of f16's subnormals even when divided by a million keys.
inline constexpr double probe_mark = 1024;

/// The marks for keys begin ... end-1; other keys get none, and nor does the last channel.
///
/// Fewer keys than channels get a channel each. More get two marks each, in two cycles of channels
/// with coprime lengths, and the sign flips with each lap. Any run of keys then sums to -1, 0 or 1
/// marks in each channel, so one key too many or too few among thousands is as plain as among ten.
struct Probe {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t v_dim = 0;

  bool is_one_hot() const { return end - begin < v_dim; }

  /// Adds the key's marks to a vector of v_dim channels.
  void mark(int64_t key, std::span<double> channels) const;
};

/// Gives one sequence of a case the probe's marks as its values, in every head.
void write_probe(Case& item, RequestId request, const Probe& probe);

/// Whether every row has equal scores and all the values are marks.
bool is_probe(const Case& item);

/// Narrows the bounds of a probe's rows to a quarter of one key's share.
void tighten_for_probe(Expected& expected, const Layer& layer, const SequenceData& data,
                       std::span<const int64_t> positions);

}  // namespace attnlab::conformance

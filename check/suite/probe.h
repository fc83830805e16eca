// Exact tests of a mask. When all of a row's scores are equal, its output is the plain mean of the
// values that it saw, so values that mark the keys show which those were.
#pragma once

#include "reference/expected.h"

namespace attnlab::conformance {

/// Clear of f16's subnormals even when divided by a million keys.
inline constexpr double usual_probe_mark = 1024;
/// For code that rounds its values to fp8.
inline constexpr double fp8_probe_mark = 256;

/// The marks for keys begin ... end-1; other keys get none, and nor does the last channel.
///
/// Fewer keys than channels get a channel each. More get two marks each, in two cycles of channels
/// with coprime lengths, and the sign flips with each lap. Any run of keys then sums to -1, 0 or 1
/// marks in each channel, so one key too many or too few among thousands is as plain as among ten.
struct Probe {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t v_dim = 0;
  double size = usual_probe_mark;
  bool reversed = false;  ///< the channels are taken from the last to the first

  bool is_one_hot() const { return end - begin < v_dim; }
  int64_t channel(int64_t index) const { return reversed ? v_dim - 1 - index : index; }

  /// Adds the key's marks to a vector of v_dim channels.
  void mark(int64_t key, std::span<double> channels) const;
};

/// Gives a sequence's values the probe's marks, in every head. Its extra keys follow its own.
void write_probe(Case& item, RequestId request, const Probe& probe);
/// Likewise for every sequence, on all of its keys.
void write_probes(Case& item, double mark);

/// The channel of q and k that sets a key's score. A latent key has its value first.
inline int64_t score_channel(const Layer& layer) { return layer.latent ? layer.head_dim - 1 : 0; }
/// Whether the layer's cache gives back marks of one size, and zeros.
bool can_hold_marks(const Layer& layer);

/// The size of the marks, if every row has equal scores and all the values are marks.
std::optional<double> probe_mark_of(const Case& item);

/// Narrows the bounds of a probe's rows to a quarter of one key's share.
void tighten_for_probe(Expected& expected, const Layer& layer, const SequenceData& data,
                       std::span<const int64_t> positions, double mark, const Precision& precision);

}  // namespace attnlab::conformance

// The right way to read a case's options, and the wrong ways that have shipped.
#pragma once

#include <set>

#include "check/judgement.h"

namespace attnlab::conformance {

struct Reading {
  std::string fault;  ///< such as "the window is one key too wide"; empty for the right reading
  Layer layer;
  bool top_left = false;    ///< every sequence's first query is at position 0
  bool about_mask = false;  ///< it differs only in which keys a position sees
  bool nearby = false;      ///< so common that a verdict of "right" says if it was not ruled out
  Conventions conventions;
  std::optional<double> probe_mark;  ///< the size of the marks, if the case is a probe
  std::function<void(SequenceData&)> distort;
  bool is_unconverted = false;  ///< keys and values do not pass through the cache's format

  int64_t first_position(const Lengths& lengths) const { return top_left ? 0 : lengths.q_offset; }
};

/// It finds out from the data whether the case is a probe.
Reading right_reading(const Case& item, const Conventions& conventions = {});

/// The wrong readings that apply to the case's options. Its tensors may be empty.
std::vector<Reading> misreadings(const Case& item, const Reading& right);

/// The part of those for a latent cache, lists, a tree and spans.
std::vector<Reading> list_misreadings(const Case& item, const Reading& right);

/// Where a row of q lies.
struct QueryPlace {
  RequestId request = 0;
  int64_t index = 0;  ///< among its sequence's queries
  int64_t position = 0;
};

QueryPlace place_of(const Case& item, int64_t token);

/// The results of one sequence's queries under a reading. A probe's bounds are exact.
Expected expect_sequence(const Reading& reading, const SequenceData& data,
                         std::span<const int64_t> positions, Tolerance tolerance);

/// Likewise, of some rows of q in rising order.
Expected expect_rows(const Case& item, const Reading& reading, std::span<const int64_t> tokens,
                     Tolerance tolerance);

/// Some rows of a result.
Output select_rows(const Output& output, std::span<const int64_t> tokens);

/// Up to `count` rows, with the last among them.
std::set<int64_t> even_spread(int64_t count, int64_t tokens);

/// From 4 to 64 rows of q, by their cost, spread over the case, with its last and `wanted` among
/// them.
std::vector<int64_t> sample_rows(const Case& item, int64_t wanted);

/// The verdict on some rows of a case's results, in rising order.
Judgement judge(const Case& item, const Output& output, const Reading& reading,
                std::span<const int64_t> tokens);
/// On all of them.
Judgement judge(const Case& item, const Output& output, const Reading& reading);

/// Whether a misreading explains the rows: they are within its bound, and it leaves only a small
/// part of their difference from the right results. A wide bound alone would fit anything.
bool predicts(const Expected& misread, const Expected& right, const Output& rows);

}  // namespace attnlab::conformance

// The right way to read a case's options, and the wrong ways that have shipped.
#pragma once

#include "check/judgement.h"

namespace attnlab::conformance {

struct Reading {
  std::string fault;  ///< such as "the window is one key too wide"; empty for the right reading
  Layer layer;
  bool top_left = false;    ///< every sequence's first query is at position 0
  bool about_mask = false;  ///< it differs only in which keys a position sees
  bool nearby = false;      ///< so common that a verdict of "right" says if it was not ruled out
  double lse_factor = 1;
  std::function<void(SequenceData&)> distort;

  int64_t first_position(const Lengths& lengths) const { return top_left ? 0 : lengths.q_offset; }
};

/// The wrong readings that apply to the case's options. Its tensors may be empty.
std::vector<Reading> misreadings(const Case& item);

/// Where a row of q lies.
struct QueryPlace {
  RequestId request = 0;
  int64_t index = 0;  ///< among its sequence's queries
  int64_t position = 0;
};

QueryPlace place_of(const Case& item, int64_t token);

/// The results of some rows of q, in rising order, under a reading. A probe's bounds are exact.
Expected expect_rows(const Case& item, const Reading& reading, std::span<const int64_t> tokens,
                     Tolerance tolerance);

/// Some rows of a result.
Output select_rows(const Output& output, std::span<const int64_t> tokens);

/// From 4 to 64 rows of q, by their cost, spread over the case, with its last and `wanted` among
/// them.
std::vector<int64_t> sample_rows(const Case& item, int64_t wanted);

/// The verdict on all of a case's results.
Judgement judge(const Case& item, const Output& output);

}  // namespace attnlab::conformance

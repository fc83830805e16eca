// Chooses a chunk size and a batch size for a node's memory. docs/tune.md gives the rules.
#pragma once

#include "bench/contest/contest.h"
#include "bench/sweep/measure.h"
#include "core/formats/file.h"
#include "serving/settings.h"
#include "serving/tune/node_memory.h"

namespace attnlab {

inline constexpr int64_t max_tuned_batch = 1024;

struct TuneOptions {
  Bytes memory;
  NodeOptions node;
  std::vector<int64_t> chunks;   ///< to choose from; by default powers of two and the largest
  std::optional<int64_t> batch;  ///< that must fit
  std::optional<Duration> max_stall;
  ModelCost cost;
  bool memory_only = false;
  MeasureOptions measure;
};

/// Of one request's prefill through all of the node's layers, scaled up from timed steps.
struct PrefillSpeed {
  double tokens_per_s = 0;
  double stall_seconds = 0;  ///< its longest step, which holds up any decoding beside it
  double noise = 0;          ///< the relative spread of the rounds
};

struct Candidate {
  int64_t chunk = 0;
  int64_t largest_batch = 0;  ///< that fits with it; 0 if the chunk does not fit
  std::optional<PrefillSpeed> speed;
  std::optional<Slowdown> slowdown;  ///< among those that keep the limit on stalls
  bool is_best = false;
};

struct Advice {
  int64_t largest_chunk = 0;  ///< that fits; 0 if none does
  std::vector<Candidate> candidates;
  /// Absent if nothing fits, or nothing keeps the limit on stalls.
  std::optional<StepShape> recommended;
};

/// The smallest chunk that is tied and certainly within 5% of the best, which may be the best
/// itself. Null if none has a slowdown.
const Candidate* choose_chunk(std::span<const Candidate> candidates);

/// Reports progress on standard error. Throws KernelFailure if a timed step is wrong.
Advice tune(const Kernel& kernel, const Node& node, const TuneOptions& options);

/// Tunes for the `given` model and lengths, and prints the advice with the memory itemised.
/// `output` gets a CSV row for each chunk size. After printing, it throws Unsupported if it has
/// nothing to recommend, and says by how much the best fell short.
void run_tune(const Settings& given, const TuneOptions& options, const std::optional<Path>& output);

}  // namespace attnlab

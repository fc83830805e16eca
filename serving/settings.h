// The axes of a replay: those of a sweep but for its workload, and the ones below.
#pragma once

#include "scenarios/grid.h"
#include "serving/scheduler.h"

namespace attnlab {

/// What the model outside attention takes.
struct ModelCost {
  std::optional<Duration> per_step;
  std::optional<Duration> per_token;

  bool is_given() const { return per_step || per_token; }
  double seconds(int64_t tokens) const;
};

struct ServingOptions {
  SchedulerOptions scheduler;  ///< its chunk is the point's
  std::optional<int64_t> max_caches;
  std::optional<Bytes> memory;  ///< for the KV of all layers
  bool prefix_reuse = true;
  int64_t num_layers = 1;   ///< with all_layers, the model's that attend
  bool all_layers = false;  ///< each of the model's layers takes the memory of its own kind
  ModelCost cost;
  std::optional<double> rate;  ///< requests a second; absent: as in the trace
};

/// The caches of all the layers that keep a token for equally long.
struct Pool {
  std::optional<int64_t> window, local_block;
  int64_t sink_tokens = 0;
  int64_t token_bytes = 0;
};

/// What the layers that a replay stands for keep of a request.
struct Footprint {
  std::vector<Pool> pools;  ///< the first is like the layer that runs
  int64_t state_bytes = 0;
};

struct ReplaySetting {
  Point point;
  ServingOptions serving;
  Footprint footprint;
};

const std::vector<Option<ServingOptions>>& serving_axes();

/// Every axis of a replay, for reading grids.
const std::vector<GridKey>& replay_keys();

/// Reads and validates the serving axes among the settings.
ServingOptions to_serving(const Settings& settings, const Point& point);

/// Like expand. The serving axes change fastest.
std::vector<ReplaySetting> expand_replay(const std::vector<Grid>& grids, const Grid& flags,
                                         const Audience& audience = {});

/// Every axis of a replay.
Settings to_settings(const ReplaySetting& setting);

/// Throws BadInput for a mask under which a token's output depends on later tokens.
void require_generative(const Spec& spec);

}  // namespace attnlab

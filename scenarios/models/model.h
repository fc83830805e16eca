// A model as far as its attention and its memory go: its kinds of layer, and which layer is which.
#pragma once

#include "scenarios/axes.h"

namespace attnlab {

inline constexpr int64_t max_layers = 4096;

/// The small keys by which a sparse layer chooses its lists. They have a cache of their own.
struct Indexer {
  int64_t dim = 0;
  int64_t ratio = 1;  ///< tokens for each key

  bool operator==(const Indexer&) const = default;
};

/// What a layer keeps for each request, whatever its length.
struct State {
  int64_t elements = 0;  ///< in the model's dtype
  int64_t floats = 0;    ///< in float32

  int64_t bytes(DType dtype) const;
  bool operator==(const State&) const = default;
};

struct LayerKind {
  std::string name;
  Settings attention;  ///< empty if it has no attention, and so no KV cache
  /// Of a latent layer: the same attention with a K and a V for each head.
  Settings expanded;
  bool shares_cache = false;  ///< it reads an earlier layer's
  Indexer indexer;
  State state;
  /// Of all but its MLP. Absent where they are the four plain projections of its heads.
  std::optional<int64_t> parameters;

  bool attends() const { return !attention.empty(); }
  bool has_cache() const { return attends() && !shares_cache; }
  bool is_local() const {
    return attention.contains("window") || attention.contains("local_block");
  }
  bool operator==(const LayerKind&) const = default;
};

struct ModelLayer {
  size_t kind = 0;
  int64_t mlp_parameters = 0;
  int64_t mlp_activations = 0;  ///< inner values, for each token
};

struct Model {
  std::string name;
  std::vector<LayerKind> kinds;  ///< the default first, if any attends
  std::vector<ModelLayer> layers;
  int64_t hidden = 0;
  int64_t vocabulary = 0;
  bool tied_embeddings = false;

  /// The keys and values of its config that were not understood.
  std::vector<std::string> doubts;
  /// Why only its kinds are known, and not its layers or weights; empty if all are.
  std::string obstacle;

  /// Of layers `begin` to `end` - 1.
  int64_t count(const LayerKind& kind, int64_t begin = 0, int64_t end = max_layers) const;
  /// Throws BadInput if there is an obstacle.
  void require_whole() const;
};

}  // namespace attnlab

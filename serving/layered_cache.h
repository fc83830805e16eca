// The caches of all of a model's layers, for a caller that brings its own queries, keys and values.
#pragma once

#include "core/cache/cache_set.h"
#include "kernels/catalog.h"
#include "scenarios/axes.h"

namespace attnlab {

struct CacheLayer {
  Settings axes;  ///< any but the workload's
  // Where they are not empty, they replace the usual ones.
  std::vector<float> alibi_slopes, sink_logits;
};

/// The tokens of one step, laid end to end in the order of `counts`.
struct PackedStep {
  std::vector<std::pair<RequestId, int64_t>> counts;  ///< how many tokens each request brings
  Tensor q, k, v;                                     ///< [tokens, heads, dim]; no v if latent
  std::optional<Tensor> indices, parents;             ///< as in a case
};

/// An executor for each layer. A step visits them in order, one call each. It does not lock, and
/// every function throws BadInput for what it is wrongly given.
class LayeredCache {
 public:
  /// Each layer has room for `max_caches` requests of `max_len` tokens, unless `pages` is given.
  LayeredCache(std::span<const CacheLayer> layers, int64_t max_len, int64_t max_caches,
               std::optional<int64_t> pages);

  CacheSet& set() { return *set_; }
  int64_t chunk() const { return points_.front().run.chunk; }

  /// Appends k and v, and returns the attention of q. A step that does not fit throws CacheFull at
  /// layer 0, and changes nothing.
  Tensor attend(int64_t layer, const PackedStep& packed);
  void fork(RequestId parent, RequestId child);
  void rollback(RequestId request, int64_t count);
  /// Of the tree that was the request's last step, keeps the drafts on a path from a root.
  void accept(RequestId request, std::span<const int64_t> path);
  void release(RequestId request);

 private:
  int64_t length(int64_t layer, RequestId request) const;
  void require_between_steps(RequestId request) const;
  void require_no_tree(RequestId request) const;
  std::vector<Work> step_at(int64_t layer, const PackedStep& packed) const;
  void begin(std::span<const Work> step, const std::function<void()>& run_first_layer);

  Catalog catalog_;
  std::vector<Point> points_;
  std::vector<std::unique_ptr<Executor>> executors_;
  std::optional<CacheSet> set_;
  /// The parents of each request's drafts, until a path is accepted.
  std::map<RequestId, std::vector<int32_t>> trees_;
};

}  // namespace attnlab

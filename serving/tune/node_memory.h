// The memory that one node needs to serve its layers of a model. docs/tune.md has the formulas.
#pragma once

#include "bench/results/columns.h"
#include "core/support/option.h"
#include "scenarios/grid.h"

namespace attnlab {

/// From "A:B": layers A to B - 1. Either end may be left out.
struct LayerRange {
  int64_t begin = 0;
  std::optional<int64_t> end;
};

void from_text(std::string_view text, LayerRange& value);

/// What the user knows better than the estimates.
struct NodeOptions {
  LayerRange layers;
  std::optional<Bytes> weights;
  std::optional<Bytes> activations_per_token;
  std::optional<Bytes> logits_per_token;
  bool unfused = false;  ///< the engine builds the score matrix
  std::optional<Bytes> bytes_per_score;
};

struct MemoryItem {
  Column<int64_t> column;
  int64_t bytes = 0;
  std::string source;  ///< "exact", "given" or "estimated"
  std::string detail;

  /// Its column's, without "_bytes".
  std::string name() const { return column.name.substr(0, column.name.rfind('_')); }
};

int64_t total_bytes(std::span<const MemoryItem> items);

/// The node's layers of one kind, as the kernel runs them.
struct LayerGroup {
  Point point;
  int64_t layers = 0;
};

struct StepShape {
  int64_t chunk = 1;
  int64_t batch = 1;
};

class Node {
 public:
  /// `given` describes the requests, and overrides the model. Throws BadInput.
  Node(const Kernel& kernel, Model model, const Settings& given, const NodeOptions& options);

  /// Of the model's default kind of layer.
  const Point& point() const { return parts_.front().true_form; }
  const Notes& notes() const { return notes_; }

  /// Those that attend, and of which the node has layers.
  std::vector<LayerGroup> groups(StepShape shape) const;

  /// While `batch` requests each prefill `chunk` tokens in the same step, as in a sweep.
  std::vector<MemoryItem> itemise(StepShape shape) const;
  bool fits(StepShape shape, int64_t budget) const;

  int64_t parameters() const;
  /// Such as "layers 0:16 of 32".
  std::string describe_layers() const;

 private:
  /// The node's layers of one kind. The points mean nothing for a kind that does not attend.
  struct Part {
    LayerKind kind;
    int64_t layers = 0;
    Point true_form;    ///< by which the cache is sized
    Point kernel_form;  ///< which the kernel runs
  };

  Point point_of(const LayerKind& kind, const Settings& given, Features declared);
  std::vector<MemoryItem> items_but_workspace(StepShape shape) const;
  int64_t activations_per_token() const;
  MemoryItem kv_item(bool local, StepShape shape) const;
  MemoryItem state_item(StepShape shape) const;
  MemoryItem scores_item(StepShape shape) const;
  int64_t workspace_bytes(const Point& point) const;
  /// "exact", unless the config has something that was not understood.
  const char* certainty() const { return model_.doubts.empty() ? "exact" : "estimated"; }
  std::span<const ModelLayer> own_layers() const {
    return std::span(model_.layers).subspan(begin_, end_ - begin_);
  }
  bool holds_last_layer() const { return end_ == std::ssize(model_.layers); }

  const Kernel& kernel_;
  Model model_;
  NodeOptions options_;
  int64_t begin_, end_;
  Notes notes_;
  std::vector<Part> parts_;  ///< one for each of the model's kinds
};

}  // namespace attnlab

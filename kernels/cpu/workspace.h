// How attend divides its workspace: the partial results of split tasks, then each thread's scratch.
#pragma once

#include <cstddef>

#include "core/run/key_lister.h"
#include "kernels/cpu/schedule.h"

namespace attnlab::cpu {

/// The lengths of padded rows, in elements.
struct Widths {
  int64_t k = 0;
  int64_t v = 0;
};

/// Lines of a packed tile are this many floats longer than their data, so that a walk down a
/// column does not keep hitting the same few cache sets.
inline constexpr int64_t line_gap = 16;

/// A row's softmax so far: `max` is its largest score, and `sum` adds up exp(score - max).
struct RowTotal {
  float max = 0;
  float sum = 0;
};

struct Partials {
  RowTotal* totals = nullptr;  ///< [partials]
  float* outputs = nullptr;    ///< [partials, widths.v], not yet divided by the sum
};

/// One thread's memory. `rows` is the most that a task has, rounded up to whole panels.
struct Scratch {
  RowId* ids = nullptr;      ///< [rows]
  Span* visible = nullptr;   ///< [rows]: the keys that each sees in the current segment
  float* max = nullptr;      ///< [rows]
  float* sum = nullptr;      ///< [rows]
  float* decay = nullptr;    ///< [rows]: what the latest tile's new maximum scales the outputs by
  float* queries = nullptr;  ///< rows * widths.k
  float* outputs = nullptr;  ///< rows * widths.v
  float* scores = nullptr;   ///< rows * max_tile_keys
  float* keys = nullptr;     ///< max_tile_keys * (widths.k + line_gap)
  float* values = nullptr;   ///< the same for V, or in decode the rows' recent sums
  float* staging = nullptr;  ///< max_tile_keys * the larger width
  ListedKey* listed =
      nullptr;  ///< the task's own keys and then its extra ones, if tensors pick them
};

class WorkspaceLayout {
 public:
  WorkspaceLayout(const Problem& problem, const Tiling& tiling, const Schedule& schedule);

  int64_t bytes() const { return bytes_; }
  Widths widths() const { return widths_; }
  Partials partials(void* workspace) const;
  Scratch scratch(void* workspace, int thread) const;

 private:
  class Carver;
  Partials carve_partials(Carver& carver) const;
  Scratch carve_scratch(Carver& carver) const;

  Widths widths_;
  int64_t rows_;
  int64_t value_lines_;
  int64_t partials_;
  int64_t listed_;
  int64_t partial_bytes_ = 0;
  int64_t scratch_bytes_ = 0;
  int64_t bytes_ = 0;
};

/// The inputs and the memory with which one thread runs its tasks.
struct Operands {
  const Problem& problem;
  const Buffers& buffers;
  Widths widths;
  Partials partials;
  Scratch scratch;
};

}  // namespace attnlab::cpu

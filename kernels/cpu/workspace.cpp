#include "kernels/cpu/workspace.h"

#include <algorithm>
#include <cstdint>

namespace attnlab::cpu {

constexpr int64_t cache_line_bytes = 64;

/// Hands out consecutive arrays, each on cache lines of its own. Given no workspace, it only
/// measures how much they take.
class WorkspaceLayout::Carver {
 public:
  Carver(void* workspace, int64_t offset)
      : start_((reinterpret_cast<std::uintptr_t>(workspace) + cache_line_bytes - 1) /
               cache_line_bytes * cache_line_bytes),
        used_(offset) {}

  template <class T>
  T* take(int64_t count) {
    const std::uintptr_t address = start_ + used_;
    used_ += round_up(checked_product({count, sizeof(T)}), cache_line_bytes);
    return reinterpret_cast<T*>(address);
  }

  int64_t used() const { return used_; }

 private:
  std::uintptr_t start_;
  int64_t used_;
};

WorkspaceLayout::WorkspaceLayout(const Problem& problem, const Tiling& tiling,
                                 const Schedule& schedule)
    : widths_{round_up(problem.layer.head_dim, tiling.dim_step),
              round_up(problem.layer.v_dim, tiling.dim_step)},
      rows_(round_up(schedule.max_rows, tiling.panel_rows)),
      value_lines_(std::max(max_tile_keys, schedule.max_decode_rows)),
      partials_(schedule.partials),
      listed_(schedule.max_listed) {
  Carver counter(nullptr, 0);
  carve_partials(counter);
  partial_bytes_ = counter.used();
  carve_scratch(counter);
  scratch_bytes_ = counter.used() - partial_bytes_;
  bytes_ = cache_line_bytes + partial_bytes_ + scratch_bytes_ * problem.options.threads;
}

Partials WorkspaceLayout::partials(void* workspace) const {
  Carver carver(workspace, 0);
  return carve_partials(carver);
}

Scratch WorkspaceLayout::scratch(void* workspace, int thread) const {
  Carver carver(workspace, partial_bytes_ + scratch_bytes_ * thread);
  return carve_scratch(carver);
}

Partials WorkspaceLayout::carve_partials(Carver& carver) const {
  return {.totals = carver.take<RowTotal>(partials_),
          .outputs = carver.take<float>(partials_ * widths_.v)};
}

Scratch WorkspaceLayout::carve_scratch(Carver& carver) const {
  return {.ids = carver.take<RowId>(rows_),
          .visible = carver.take<Span>(rows_),
          .max = carver.take<float>(rows_),
          .sum = carver.take<float>(rows_),
          .decay = carver.take<float>(rows_),
          .queries = carver.take<float>(rows_ * widths_.k),
          .outputs = carver.take<float>(rows_ * widths_.v),
          .scores = carver.take<float>(rows_ * max_tile_keys),
          .keys = carver.take<float>(max_tile_keys * (widths_.k + line_gap)),
          .values = carver.take<float>(value_lines_ * (widths_.v + line_gap)),
          .staging = carver.take<float>(max_tile_keys * std::max(widths_.k, widths_.v)),
          .listed = carver.take<ListedKey>(listed_)};
}

}  // namespace attnlab::cpu

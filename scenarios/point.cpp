#include "scenarios/point.h"

#include <bit>
#include <cmath>

#include "core/support/integer.h"

namespace attnlab {
namespace {

RunOptions checkable_options(const Point& point) {
  RunOptions options = point.run;
  if (point.lacks_window()) options.cache.kind = CacheKind::paged;
  return options;
}

/// Press et al.: a geometric series, and for the heads past a power of two the odd terms of the
/// series for twice as many.
float alibi_slope(int64_t head, int64_t heads) {
  const auto whole = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(heads)));
  const double term =
      head < whole ? static_cast<double>(head + 1) : static_cast<double>(head - whole) + 0.5;
  return static_cast<float>(std::exp2(-8 * term / static_cast<double>(whole)));
}

}  // namespace

Geometry cache_for(const Point& point) {
  const CacheOptions cache = checkable_options(point).cache;
  return lay_out(point.layer, cache, pages_to_allocate(point.layer.spec, cache, point.capacity()));
}

void validate(const Point& point) {
  validate(point.layer);
  validate(checkable_options(point), point.layer.spec);
  require_range("batch", point.batch, 1, max_position);
  require_range("context", point.context, 0, max_position);
  require_range("prompt", point.prompt, 0, max_position);
  require_range("decode", point.decode, 0, max_position);
  if (point.prompt + point.decode == 0)
    throw BadInput("nothing to run: prompt and decode are both 0");
  cache_for(point);
}

void fill_head_terms(Point& point) {
  Layer& layer = point.layer;
  for (int64_t head = 0; head < layer.q_heads; ++head) {
    if (point.alibi) layer.alibi_slopes.push_back(alibi_slope(head, layer.q_heads));
    if (point.sink_logits) layer.sink_logits.push_back(static_cast<float>(head % 7 - 1));
  }
}

}  // namespace attnlab

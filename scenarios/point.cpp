#include "scenarios/point.h"

#include "core/attention/terms.h"
#include "core/support/integer.h"

namespace attnlab {
namespace {

RunOptions checkable_options(const Point& point) {
  RunOptions options = point.run;
  if (point.lacks_window()) options.cache.kind = CacheKind::paged;
  return options;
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
  for (const HeadTerm& row : head_terms()) {
    if ((point.generated & row.term.feature) == 0) continue;
    for (int64_t head = 0; head < layer.q_heads; ++head) {
      (layer.*row.field).push_back(static_cast<float>(row.usual(head, layer.q_heads)));
    }
  }
}

}  // namespace attnlab

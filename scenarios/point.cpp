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

void validate_drawn_terms(const Point& point) {
  const Layer& layer = point.layer;
  const Drawn& drawn = layer.drawn;
  if (layer.index_block != 1 && !drawn.top_k) throw BadInput("index_block needs top_k");
  if (drawn.extra_top_k && !drawn.extra_ratio) throw BadInput("extra_top_k needs extra_ratio");
  if (drawn.list_heads != ListHeads::one && !drawn.top_k && !drawn.extra_ratio)
    throw BadInput("list_heads needs top_k or extra_ratio");
  if (drawn.span && !layer.spec.causal) throw BadInput("spans need a causal mask");
  if (drawn.tree && (point.decode > 0 || point.prompt > point.run.chunk))
    throw BadInput(
        "a tree is a prompt that runs in one step: give a prompt of at most a chunk, and no "
        "decode");
  if (drawn != Drawn())
    require_range("the length of a request with lists, a tree or spans", point.length(), 1,
                  INT32_MAX);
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
  require_range("mixed", point.mixed, 0, max_position);
  if (point.mixed > 0 && (point.prompt == 0 || point.prompt > point.run.chunk)) {
    throw BadInput(
        "mixed requests decode in the prompt's one step: give a prompt of 1 to {} tokens, or a "
        "larger chunk",
        point.run.chunk);
  }
  validate_drawn_terms(point);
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

#include "bench/peers/query_tiles.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "bench/peers/dense_cache.h"
#include "core/support/error.h"
#include "core/support/integer.h"

namespace attnlab::peers {
namespace {

/// Calls visit(request, head, query, that row in `tokens`), which is the step's q or out.
template <class Visit>
void each_row(const QueryTile& tile, const View& tokens, const Visit& visit) {
  const Step& step = tile.step;
  const int64_t heads = step.problem.q_heads;
  for (int64_t request = 0; request < step.batch(); ++request) {
    for (int64_t query = 0; query < tile.queries(); ++query) {
      const int64_t token = request * step.requests[0].q_len + tile.first_query + query;
      for (int64_t head = 0; head < heads; ++head)
        visit(request, head, query, tokens.at(0, 0, token, head * (tokens.shape[3] / heads)));
    }
  }
}

/// With a mask in any case, a few hidden keys cost less than the tails of an odd-sized product.
Span keys_given(const Step& step, int64_t first_query, int64_t queries) {
  const attnlab_sequence& request = step.requests[0];
  return round_out({step.first_visible(0, first_query), request.q_offset + first_query + queries},
                   request.q_len > 1 ? 16 : 1);
}

/// [queries, keys]: 0 where a query of the tile sees a key.
std::vector<double> mask_values(const QueryTile& tile) {
  const Step& step = tile.step;
  const attnlab_sequence& request = step.requests[0];
  const int64_t keys = tile.k.shape[2];
  const int64_t first_key = keys_given(step, tile.first_query, 1).begin;
  std::vector<double> values(tile.queries() * keys, -INFINITY);
  for (int64_t row = 0; row < tile.queries(); ++row) {
    const auto see = [&](int64_t begin, int64_t end) {
      std::fill_n(values.begin() + (row * keys + begin - first_key), end - begin, 0);
    };
    const int64_t query = tile.first_query + row;
    if (step.buffers.parents == nullptr) {
      see(step.first_visible(0, query), request.q_offset + query + 1);
      continue;
    }
    see(0, request.q_offset);
    for (const int64_t draft : step.lineage(request, query)) {
      if (draft > query) throw Unsupported("peers take no draft that comes before its parent");
      see(request.q_offset + draft, request.q_offset + draft + 1);
    }
  }
  return values;
}

/// Tiles deep in a window all get one mask, which then stays in the processor's caches.
class MaskMaker {
 public:
  explicit MaskMaker(DType dtype) : dtype_(dtype) {}

  View mask_for(const QueryTile& tile) {
    std::vector<double> values = mask_values(tile);
    const Shape shape{1, 1, tile.folded_q().shape[2], tile.k.shape[2]};
    if (shape == last_.shape && values == last_values_) return last_;
    last_ = allocate(dtype_, shape);
    for (int64_t row = 0; row < shape[2]; row += tile.queries())
      narrow(dtype_, values, last_.at(0, 0, row));
    last_values_ = std::move(values);
    return last_;
  }

 private:
  DType dtype_;
  View last_;
  std::vector<double> last_values_;
};

QueryTile make_tile(const Step& step, const DenseCache& cache, int64_t first_query,
                    const TileOptions& options) {
  const attnlab_problem& problem = step.problem;
  const int64_t queries = std::min(options.block, step.requests[0].q_len - first_query);
  const Span given = keys_given(step, first_query, queries);
  const int64_t skipped = given.begin - keys_given(step, 0, 1).begin;
  const int64_t keys = step.buffers.indices != nullptr ? problem.index_width : given.size();
  const View q = allocate(options.q_dtype.value_or(step.dtype()),
                          {step.batch(), problem.q_heads, queries, problem.head_dim});
  QueryTile tile{step, first_query, q, cache.k.rows(skipped, keys), cache.v.rows(skipped, keys)};
  each_row(tile, step.q(), [&](int64_t request, int64_t head, int64_t query, const std::byte* row) {
    convert(step.dtype(), row, problem.head_dim, q.dtype, q.at(request, head, query));
  });
  return tile;
}

}  // namespace

View QueryTile::folded_q() const {
  const int64_t heads = step.problem.kv_heads;
  return dense(q.dtype, q.data, {q.shape[0], heads, q.shape[1] / heads * queries(), q.shape[3]});
}

void QueryTile::deliver(const View& result) const {
  const int64_t folds = step.problem.q_heads / result.shape[1];
  const int64_t bytes = step.problem.v_dim * size_of(result.dtype);
  each_row(*this, step.out(), [&](int64_t request, int64_t head, int64_t query, std::byte* row) {
    std::memcpy(row, result.at(request, head / folds, head % folds * queries() + query), bytes);
  });
}

Call prepare_tiles(const Step& step, const TileOptions& options,
                   const std::function<Call(const QueryTile&)>& prepare) {
  std::vector<Call> calls;
  for (const Step& run : step.alike_runs()) {
    const DenseCache cache =
        make_dense_cache(run, keys_given(run, 0, run.requests[0].q_len), options.transposes_v);
    calls.push_back(cache.refresh);
    MaskMaker masks(options.mask_dtype.value_or(step.dtype()));
    for (int64_t first = 0; first < run.requests[0].q_len; first += options.block) {
      QueryTile tile = make_tile(run, cache, first, options);
      if (run.requests[0].q_len > 1) tile.mask = masks.mask_for(tile);
      calls.push_back(prepare(tile));
    }
  }
  return in_turn(std::move(calls));
}

}  // namespace attnlab::peers

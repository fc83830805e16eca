#include "bench/peers/step.h"

#include <algorithm>

namespace attnlab::peers {
namespace {

View tokens_of(const Step& step, const void* tensor, int64_t first, int64_t width) {
  return dense(step.dtype(), dense(step.dtype(), tensor, {1, 1, 1, width}).at(0, 0, first),
               {1, 1, step.tokens(), width});
}

int64_t dim_of(const attnlab_problem& problem, Side side) {
  return side == Side::k ? problem.head_dim : problem.v_dim;
}

}  // namespace

Call in_turn(std::vector<Call> calls) {
  return [calls = std::move(calls)] {
    for (const Call& call : calls) call();
  };
}

DType Step::dtype() const {
  if (problem.dtype == ATTNLAB_F32) return DType::f32;
  return problem.dtype == ATTNLAB_F16 ? DType::f16 : DType::bf16;
}

DType Step::kv_dtype() const { return problem.kv_dtype == ATTNLAB_BYTES ? DType::u8 : dtype(); }

int64_t Step::row_elements(Side side) const {
  CacheFormat format;
  from_text(problem.kv_format, format);
  return RowCodec(format, dtype(), dim_of(problem, side)).main_elements();
}

int64_t Step::tokens() const {
  return requests.back().q_begin + requests.back().q_len - requests.front().q_begin;
}

int64_t Step::first_visible(int64_t request, int64_t query) const {
  if (problem.window == 0) return 0;
  return std::max<int64_t>(requests[request].q_offset + query - problem.window + 1, 0);
}

std::vector<int64_t> Step::lineage(const attnlab_sequence& request, int64_t draft) const {
  std::vector<int64_t> drafts;
  for (; draft >= 0; draft = buffers.parents[request.q_begin + draft]) drafts.push_back(draft);
  return drafts;
}

const std::byte* Step::cached(Side side, int64_t request, int64_t key, int64_t head) const {
  const attnlab_strides strides = side == Side::k ? problem.k_strides : problem.v_strides;
  const std::int32_t* const pages =
      buffers.page_table + (&requests[request] - problem.sequences) * problem.table_width;
  key = std::clamp(key, first_visible(request, 0), requests[request].kv_len - 1);
  const int64_t element = pages[key / problem.page_size] * strides.page +
                          key % problem.page_size * strides.token + head * strides.head;
  return static_cast<const std::byte*>(side == Side::k ? buffers.k_cache : buffers.v_cache) +
         element * size_of(kv_dtype());
}

View Step::q() const {
  return tokens_of(*this, buffers.q, requests[0].q_begin, problem.q_heads * problem.head_dim);
}

View Step::out() const {
  return tokens_of(*this, buffers.out, requests[0].q_begin, problem.q_heads * problem.v_dim);
}

View Step::appended(Side side) const {
  return tokens_of(*this, side == Side::k ? buffers.k_new : buffers.v_new, requests[0].append_begin,
                   problem.kv_heads * dim_of(problem, side));
}

View Step::sink_logits(DType dtype) const {
  View logits = allocate(dtype, {1, problem.q_heads, 1, 1});
  convert(DType::f32, buffers.sink_logits, problem.q_heads, dtype, logits.data);
  return logits;
}

std::vector<Step> Step::alike_runs() const {
  std::vector<Step> runs;
  for (auto first = requests.begin(); first != requests.end();) {
    const auto end = std::find_if(first, requests.end(), [&](const attnlab_sequence& each) {
      return each.q_len != first->q_len || each.kv_len != first->kv_len;
    });
    runs.push_back({problem, buffers, {first, end}});
    first = end;
  }
  return runs;
}

void convert(DType from_dtype, const void* from, int64_t count, DType to_dtype, void* to) {
  std::vector<double> values(count);
  widen(from_dtype, from, values);
  narrow(to_dtype, values, to);
}

}  // namespace attnlab::peers

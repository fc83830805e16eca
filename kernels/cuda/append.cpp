#include "kernels/cuda/append.h"

namespace attnlab::cuda {
namespace {

std::vector<AppendedToken> appended_tokens(const attnlab_problem& problem) {
  std::vector<AppendedToken> tokens;
  for (int64_t request = 0; request < problem.batch; ++request) {
    const attnlab_sequence& sequence = problem.sequences[request];
    for (int64_t index = 0; index < sequence.append_len; ++index) {
      const int64_t position = sequence.kv_len - sequence.append_len + index;
      tokens.push_back({.source = sequence.append_begin + index,
                        .table_entry = request * problem.table_width + position / problem.page_size,
                        .slot = position % problem.page_size});
    }
  }
  return tokens;
}

}  // namespace

AppendPlan::AppendPlan(const attnlab_problem& problem) : tokens_(appended_tokens(problem)) {}

void AppendPlan::run(const attnlab_problem& problem, const attnlab_buffers& buffers) const {
  const bool converts = (problem.features & ATTNLAB_KV_DTYPE) != 0;
  const int unit_bytes = rows_are_aligned(problem) ? 16 : 2;
  const auto units = [&](int64_t elements) {
    return converts ? elements : elements * element_bytes(problem.kv_dtype) / unit_bytes;
  };
  const auto tensor = [&](const void* source, void* cache, attnlab_strides strides, int dim,
                          float scale) {
    return AppendedSide{
        .source = source,
        .cache = {cache, {units(strides.page), units(strides.token), units(strides.head)}},
        .width = static_cast<int>(units(dim)),
        .scale = scale};
  };
  const AppendArguments arguments = {.tokens = tokens_.data(),
                                     .page_table = buffers.page_table,
                                     .kv_heads = problem.kv_heads,
                                     .k = tensor(buffers.k_new, buffers.k_cache, problem.k_strides,
                                                 problem.head_dim, problem.k_scale),
                                     .v = tensor(buffers.v_new, buffers.v_cache, problem.v_strides,
                                                 problem.v_dim, problem.v_scale)};
  const Launch launch = {.name = "append",
                         .grid = block_count(tokens_.size()),
                         .threads = 128,
                         .stream = buffers.stream};
  launch(converts ? converting_append(problem.dtype, problem.kv_dtype) : copying_append(unit_bytes),
         arguments);
}

}  // namespace attnlab::cuda

#include "core/run/run_case.h"

#include <algorithm>
#include <numeric>

#include "core/attention/visible_keys.h"
#include "core/support/integer.h"
#include "core/support/text.h"

namespace attnlab {
namespace {

/// How far past its own key a span lets a query see, at most.
int64_t reach_of_spans(const Case& item) {
  if (!item.spans) return 0;
  const std::vector<double> ends = item.spans->values();
  double longest = 0;
  for (size_t at = 0; at < ends.size(); at += 2)
    longest = std::max(longest, ends[at + 1] - ends[at]);
  return static_cast<int64_t>(longest);
}

/// A tree's queries run in one step, whatever the chunk.
int64_t chunk_for(const Case& item, const RunOptions& options) {
  int64_t chunk = options.chunk;
  for (const Lengths& lengths : item.sequences)
    chunk = std::max(chunk, item.parents ? lengths.q_len : 0);
  return chunk;
}

Capacity capacity_for(const Case& item, const RunOptions& options) {
  int64_t pages = 0;
  for (const Lengths& lengths : item.sequences) {
    pages += ceil_div(lengths.kv_len, options.cache.page_size);
  }
  return {std::ssize(item.sequences), item.longest_kv_len(),
          chunk_for(item, options) + reach_of_spans(item), pages};
}

std::vector<Job> jobs_of(const Case& item, CacheKind kind) {
  const int64_t ahead = reach_of_spans(item);
  std::vector<Job> jobs;
  for (const Lengths& lengths : item.sequences) {
    Job job{std::ssize(jobs), lengths.kv_len, lengths.q_offset, lengths.q_len};
    // In a ring, keys that no query sees would only overwrite those that are needed.
    if (kind == CacheKind::rotating)
      job.kv_len = std::min(job.kv_len, keys_needed(item.layer.spec, job) + ahead);
    jobs.push_back(job);
  }
  return jobs;
}

void require_appended(const Executor& executor, std::span<const Work> step, const Problem& problem,
                      const TokenSource& tokens) {
  for (size_t i = 0; i < step.size(); ++i) {
    std::vector<int64_t> positions(step[i].append);
    std::iota(positions.begin(), positions.end(), problem.sequences[i].kv_len - step[i].append);
    const std::string fault = executor.misplaced(tokens, step[i].request, positions);
    if (fault.empty()) continue;
    throw KernelFailure("append did not put {}{}", fault,
                        problem.layer.converts_kv() ? "; or it converts wrongly" : "");
  }
}

}  // namespace

Geometry cache_for(const Case& item, const RunOptions& options) {
  const Spec& spec = item.layer.spec;
  validate(options, spec);
  return lay_out(item.layer, options.cache,
                 pages_to_allocate(spec, options.cache, capacity_for(item, options)));
}

Output run_case(const Kernel& kernel, const Case& item, const RunOptions& options,
                const Executor::Observer& observe) {
  const int64_t bytes = cache_for(item, options).bytes;
  const bool is_filled = options.cache.filler != Filler::none && !options.cache.sparse;
  if (is_filled && bytes > kernel.device().free_bytes()) {
    throw Unsupported("the cache needs {} bytes ({}), but only {} are free", bytes,
                      format_bytes(bytes), format_bytes(kernel.device().free_bytes()));
  }
  const Layer& layer = item.layer;
  const CaseTokens tokens(item);
  const int64_t total = item.q.shape()[0];
  Output whole{{layer.dtype, {total, layer.q_heads, layer.v_dim}},
               {DType::f32, {total, layer.q_heads}}};

  Executor executor(kernel, layer, options, capacity_for(item, options));
  const auto run_step = [&](std::span<const Work> step) {
    const Output part = executor.run(step, tokens, [&](StagedStep& staged, const Output& output) {
      if (options.cache.audit) require_appended(executor, step, staged.problem(), tokens);
      if (observe) observe(staged, output);
    });
    int64_t from = 0;
    for (const Work& work : step) {
      if (work.q_len == 0) continue;
      const int64_t to = tokens.token(work.request, work.q_offset);
      std::copy(part.out.row(from), part.out.row(from + work.q_len), whole.out.row(to));
      std::copy(part.lse.row(from), part.lse.row(from + work.q_len), whole.lse.row(to));
      from += work.q_len;
    }
  };
  for_each_step(layer.spec, jobs_of(item, options.cache.kind), chunk_for(item, options), run_step,
                reach_of_spans(item));
  return whole;
}

Output run_merge(const Kernel& kernel, const Output& parts) {
  Device& device = kernel.device();
  const Shape& shape = parts.out.shape();
  const Memory part_out = device.upload(parts.out.bytes());
  const Memory part_lse = device.upload(parts.lse.bytes());
  const GuardedTensor out(device, "out", parts.out.dtype(), {shape[1], shape[2]});
  const GuardedTensor lse(device, "lse", DType::f32, {shape[1]});
  kernel.merge({.dtype = parts.out.dtype(),
                .parts = shape[0],
                .rows = shape[1],
                .v_dim = shape[2],
                .part_out = part_out.get(),
                .part_lse = reinterpret_cast<const float*>(part_lse.get()),
                .out = out.data(),
                .lse = reinterpret_cast<float*>(lse.data())});
  device.synchronize();
  return {out.download(), lse.download()};
}

}  // namespace attnlab

#include "core/executor.h"

#include <algorithm>

#include "core/integer.h"

namespace attnlab {

void validate(const RunOptions& options, const Spec& spec) {
  validate(options.cache, spec);
  require_range("chunk", options.chunk, 1, max_position);
  require_range("threads", options.kernel.threads, 1, 1024);
}

Executor::Executor(const Kernel& kernel, Layer layer, RunOptions options, const Capacity& capacity)
    : kernel_(kernel),
      layer_(std::move(layer)),
      options_(std::move(options)),
      storage_(kernel.device(), layer_, options_.cache,
               pages_to_allocate(layer_.spec, options_.cache, capacity)),
      pages_(layer_.spec, options_.cache, capacity) {}

Output Executor::run(std::span<const Work> step, const TokenSource& tokens, const Observer& observe,
                     const std::function<void()>& after_append) {
  pages_.reserve(step);
  try {
    StagedStep staged(kernel_, describe(step, tokens.masks()), {step, tokens, pages_, storage_});
    std::vector<std::byte> before;
    if (options_.cache.audit) before = storage_.snapshot();
    if (staged.problem().appended_tokens() > 0) staged.append();
    if (after_append) after_append();
    if (staged.problem().query_tokens() > 0) staged.attend();
    Output output = staged.output();
    if (options_.cache.audit) storage_.require_unchanged(std::move(before), appended_slots(step));
    if (observe) observe(staged, output);
    if (options_.cache.audit) wipe_dead_keys(step);
    pages_.commit(step);
    return output;
  } catch (...) {
    pages_.cancel(step);
    throw;
  }
}

void Executor::release(RequestId request) {
  if (options_.cache.audit) storage_.wipe(slots(request, 0, pages_.length(request)));
  wiped_end_.erase(request);
  pages_.release(request);
}

StoredToken Executor::read(RequestId request, int64_t position) const {
  return storage_.read(slots(request, position, position + 1)[0]);
}

Problem Executor::describe(std::span<const Work> step, const MaskShape& masks) const {
  Problem problem{.layer = layer_,
                  .pages = storage_.geometry().layout,
                  .table_width = 1,
                  .masks = masks,
                  .options = options_.kernel};
  for (const Work& work : step) {
    problem.sequences.push_back({.q_begin = problem.query_tokens(),
                                 .q_len = work.q_len,
                                 .q_offset = work.q_offset,
                                 .kv_len = pages_.length(work.request) + work.append,
                                 .append_begin = problem.appended_tokens(),
                                 .append_len = work.append});
    problem.table_width =
        std::max<int64_t>(problem.table_width, std::ssize(pages_.pages(work.request)));
  }
  return problem;
}

std::vector<Slot> Executor::appended_slots(std::span<const Work> step) const {
  std::vector<Slot> appended;
  for (const Work& work : step) {
    const int64_t length = pages_.length(work.request);
    std::ranges::copy(slots(work.request, length, length + work.append),
                      std::back_inserter(appended));
  }
  return appended;
}

void Executor::wipe_dead_keys(std::span<const Work> step) {
  for (const Work& work : step) {
    int64_t& wiped_end =
        wiped_end_.try_emplace(work.request, layer_.spec.sink_tokens).first->second;
    const int64_t dead_end = std::min(pages_.window_start(work.q_offset + work.q_len),
                                      pages_.length(work.request) + work.append);
    // The slots of keys that a ring has dropped hold live ones by now.
    storage_.wipe(slots(work.request, std::max(wiped_end, pages_.dropped_after(work)), dead_end));
    wiped_end = std::max(wiped_end, dead_end);
  }
}

std::vector<Slot> Executor::slots(RequestId request, int64_t begin, int64_t end) const {
  const int64_t page_size = options_.cache.page_size;
  const std::span<const PageId> pages = pages_.pages(request);
  std::vector<Slot> slots;
  for (int64_t position = begin; position < end; ++position) {
    slots.push_back({pages[position / page_size], position % page_size});
  }
  return slots;
}

}  // namespace attnlab

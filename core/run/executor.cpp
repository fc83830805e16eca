#include "core/run/executor.h"

#include <algorithm>
#include <cmath>

#include "core/support/integer.h"

namespace attnlab {
namespace {

/// How a token's stored vectors, [kv_heads, dim], differ from what append had to make of `given`.
std::string difference_of(const Layer& layer, Side side, const RowCodec& codec,
                          const std::byte* given, std::span<const double> stored) {
  // A writer may divide where the format's owner multiplies, and so differ in a scale's last bit.
  const double slack = layer.kv_dtype.grouping ? 0x1p-22 : 0;
  const int64_t dim = layer.dim(side);
  std::vector<double> values(stored.size());
  widen(layer.dtype, given, values);
  const double scale = layer.tensor_scale(side);
  for (double& value : values) value /= scale;
  for (int64_t head = 0; head < layer.kv_heads; ++head) {
    const std::span right = std::span(values).subspan(head * dim, dim);
    codec.round_trip(right);
    // Scales leave no NaN where it was.
    if (slack > 0 && !std::ranges::all_of(right, [](double value) { return std::isfinite(value); }))
      continue;
    for (int64_t channel = 0; channel < dim; ++channel) {
      const double held = stored[head * dim + channel];
      const double wanted = right[channel];
      if (held == wanted || (std::isnan(held) && std::isnan(wanted)) ||
          std::abs(held - wanted) < slack * std::abs(wanted))
        continue;
      return fmt::format("head {}, channel {} holds {:g}, not {:g}", head, channel, held, wanted);
    }
  }
  return "";
}

}  // namespace

void validate(const RunOptions& options, const Spec& spec) {
  validate(options.cache, spec);
  require_range("chunk", options.chunk, 1, max_position);
  require_range("threads", options.kernel.threads, 1, 1024);
}

// The storage comes first, so that a cache too large for the device fails before its pages are
// listed.
Executor::Executor(const Kernel& kernel, const Layer& layer, const RunOptions& options,
                   const Capacity& capacity)
    : Executor(kernel, layer, options, capacity,
               Storage(kernel.device(), layer, options.cache,
                       pages_to_allocate(layer.spec, options.cache, capacity))) {}

Executor::Executor(const Kernel& kernel, Layer layer, RunOptions options, const Capacity& capacity,
                   Storage storage)
    : Cache(layer.spec, options.cache, capacity),
      kernel_(kernel),
      layer_(std::move(layer)),
      options_(std::move(options)),
      storage_(std::move(storage)) {}

Output Executor::run(std::span<const Work> step, const TokenSource& tokens,
                     const Observer& observe) {
  const auto launch = [](StagedStep& staged) {
    staged.append();
    staged.prepare();
    staged.attend();
  };
  return run_with(step, tokens, launch, observe);
}

TimedOutput Executor::run_timed(std::span<const Work> step, const TokenSource& tokens) {
  TimedOutput timed;
  const auto launch = [&](StagedStep& staged) {
    timed.seconds = kernel_.device().time([&] { staged.append(); });
    staged.prepare();
    timed.seconds += kernel_.device().time([&] { staged.attend(); });
  };
  timed.output = run_with(step, tokens, launch, {});
  return timed;
}

Output Executor::run_with(std::span<const Work> step, const TokenSource& tokens,
                          const std::function<void(StagedStep&)>& launch, const Observer& observe) {
  copy(pages_.reserve(step));
  try {
    StagedStep staged(kernel_, describe(step, tokens),
                      {step, tokens, pages_, storage_, options_.cache});
    std::vector<std::byte> before;
    if (options_.cache.audit) before = storage_.snapshot();
    const Contract& contract = options_.contract;
    const auto inputs = contract.compares_inputs ? staged.copy_inputs() : StagedStep::InputCopies();
    launch(staged);
    if (contract.attends_twice) {
      staged.poison_results();
      staged.attend();
    }
    Output output = staged.output();
    staged.require_unchanged(inputs);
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

void Executor::copy(std::span<const PageCopy> copies) {
  for (const PageCopy& each : copies) storage_.copy(each);
}

void Executor::gather(RequestId request, int64_t first, std::span<const int64_t> path) {
  const std::vector<Slot> drafts = slots(request, first, pages_.length(request));
  std::vector<Slot> kept;
  for (const int64_t draft : path) kept.push_back(drafts.at(draft));
  storage_.move(kept, std::span(drafts).first(kept.size()));
}

void Executor::forget(RequestId request, int64_t begin, int64_t end) {
  if (!options_.cache.audit) return;
  std::vector<Slot> unused = slots(request, begin, end);
  std::erase_if(unused, [&](const Slot& slot) { return pages_.is_shared(slot.page); });
  storage_.wipe(unused);
}

void Executor::wipe_last_appended(std::span<const Work> step) {
  std::vector<Slot> last;
  for (const Work& work : step) {
    const int64_t end = pages_.length(work.request) + work.append;
    if (work.append > 0) last.push_back(slots(work.request, end - 1, end)[0]);
  }
  storage_.wipe(last);
}

void Executor::skip(std::span<const Work> step) {
  pages_.reserve(step);
  pages_.commit(step);
}

std::string Executor::misplaced(const TokenSource& tokens, RequestId request,
                                std::span<const int64_t> positions) const {
  constexpr size_t positions_at_once = 256;
  for (size_t done = 0; done < positions.size(); done += positions_at_once) {
    const auto part = positions.subspan(done, std::min(positions_at_once, positions.size() - done));
    std::vector<Slot> places;
    for (const int64_t position : part) places.push_back(slots(request, position, position + 1)[0]);
    std::vector<Tensor> stored;
    for (const Side side : layer_.stored_sides()) stored.push_back(storage_.read(side, places));
    for (int64_t i = 0; i < std::ssize(part); ++i) {
      for (const Side side : layer_.stored_sides()) {
        const std::string difference = difference_of(
            layer_, side, storage_.side(side).codec(), tokens.vectors(side, request, part[i]),
            stored[static_cast<size_t>(side)].row_as<double>(i));
        if (difference.empty()) continue;
        return fmt::format("{} {} of request {} where the strides say: {}",
                           side == Side::k ? "key" : "value", part[i], request, difference);
      }
    }
  }
  return "";
}

Problem Executor::describe(std::span<const Work> step, const TokenSource& tokens) const {
  Problem problem{.layer = layer_,
                  .pages = storage_.geometry().layout,
                  .table_width = 1,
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
  int64_t longest = 0;
  for (const Sequence& sequence : problem.sequences) longest = std::max(longest, sequence.kv_len);
  problem.extents = tokens.extents(longest);
  for (size_t i = 0; i < step.size() && problem.extents.extra_indices.heads > 0; ++i) {
    const int64_t keys = tokens.extra_len(step[i].request, problem.sequences[i].kv_len);
    problem.extra_lens.push_back(keys);
    problem.extra_table_width =
        std::max<int64_t>({problem.extra_table_width, ceil_div(keys, options_.cache.page_size), 1});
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
    // The slots of keys that a ring has dropped hold live ones by now.
    const int64_t begin = std::max(
        {layer_.spec.sink_tokens, pages_.dead_end(work.request), pages_.dropped_after(work)});
    forget(work.request, begin, pages_.dead_after(work));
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

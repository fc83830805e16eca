#include "serving/tune/tune.h"

#include <algorithm>

#include "serving/tune/prefill_speed.h"

namespace attnlab {
namespace {

/// The largest of 1 ... `most` that fits, or 0. Whatever is smaller than one that fits, fits.
int64_t largest_that(int64_t most, const std::function<bool(int64_t)>& fits) {
  int64_t good = 0;
  for (int64_t bad = most + 1; bad - good > 1;) {
    const int64_t middle = good + (bad - good) / 2;
    (fits(middle) ? good : bad) = middle;
  }
  return good;
}

std::vector<int64_t> chunks_to_try(const TuneOptions& options, int64_t prompt, int64_t largest) {
  std::set<int64_t> chunks;
  for (const int64_t chunk : options.chunks) chunks.insert(std::min(chunk, prompt));
  if (chunks.empty()) {
    const int64_t smallest = options.max_stall ? 1 : 16;
    for (int64_t chunk = smallest; chunk < largest; chunk *= 2) chunks.insert(chunk);
    chunks.insert(std::max<int64_t>(largest, 1));
  }
  return {chunks.begin(), chunks.end()};
}

}  // namespace

const Candidate* choose_chunk(std::span<const Candidate> candidates) {
  constexpr double near_best = 1.05;
  const auto found = std::ranges::find_if(candidates, [](const Candidate& each) {
    return each.slowdown && !each.slowdown->is_certain() && each.slowdown->high <= near_best;
  });
  return found == candidates.end() ? nullptr : &*found;
}

Advice tune(const Kernel& kernel, const Node& node, const TuneOptions& options) {
  const int64_t prompt = node.point().prompt;
  const int64_t least_batch = options.batch.value_or(1);
  const auto fits = [&](int64_t chunk, int64_t batch) {
    return node.fits({chunk, batch}, options.memory.count);
  };
  Advice advice;
  advice.largest_chunk =
      largest_that(prompt, [&](int64_t each) { return fits(each, least_batch); });
  const Candidate* choice = nullptr;
  for (const int64_t chunk : chunks_to_try(options, prompt, advice.largest_chunk)) {
    const int64_t batch =
        largest_that(max_tuned_batch, [&](int64_t each) { return fits(chunk, each); });
    advice.candidates.push_back({chunk, batch >= least_batch ? batch : 0});
  }
  if (options.memory_only) {
    for (const Candidate& each : advice.candidates) {
      choice = each.largest_batch > 0 ? &each : choice;
    }
  } else {
    time_candidates(kernel, node, options, advice.candidates);
    choice = choose_chunk(advice.candidates);
  }
  if (choice != nullptr) {
    advice.recommended = {choice->chunk, options.batch.value_or(choice->largest_batch)};
  }
  return advice;
}

}  // namespace attnlab

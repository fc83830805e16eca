#include "core/attention/step.h"

#include <algorithm>
#include <vector>

#include "core/attention/visible_keys.h"
#include "core/support/integer.h"

namespace attnlab {
namespace {

/// Makes steps from next_work(job index) of every job, until no job has any work left.
template <class NextWork>
void drain(size_t jobs, const StepVisitor& visit, const NextWork& next_work) {
  while (true) {
    std::vector<Work> step;
    for (size_t job = 0; job < jobs; ++job) {
      if (const std::optional<Work> work = next_work(job)) step.push_back(*work);
    }
    if (step.empty()) return;
    visit(step);
  }
}

}  // namespace

void for_each_step(const Spec& spec, std::span<const Job> jobs, int64_t chunk,
                   const StepVisitor& visit, int64_t ahead) {
  std::vector<int64_t> appended(jobs.size());
  drain(jobs.size(), visit, [&](size_t index) -> std::optional<Work> {
    const Job& job = jobs[index];
    const int64_t count = std::min(chunk, std::min(job.q_offset, job.kv_len) - appended[index]);
    if (count <= 0) return std::nullopt;
    appended[index] += count;
    return Work{.request = job.request, .append = count, .q_offset = appended[index]};
  });

  // A job with no queries still takes part in the first step, as an idle request in a batch would.
  std::vector<int64_t> chunks_done(jobs.size());
  drain(jobs.size(), visit, [&](size_t index) -> std::optional<Work> {
    const Job& job = jobs[index];
    const int64_t chunks = std::max<int64_t>(1, ceil_div(job.q_len, chunk));
    if (chunks_done[index] == chunks) return std::nullopt;
    const int64_t done = chunk * chunks_done[index]++;
    const Job part{job.request, job.kv_len, job.q_offset + done, std::min(chunk, job.q_len - done)};
    const int64_t length = chunks_done[index] == chunks
                               ? job.kv_len
                               : std::min(job.kv_len, keys_needed(spec, part) + ahead);
    const int64_t count = std::max<int64_t>(0, length - appended[index]);
    appended[index] += count;
    return Work{job.request, count, part.q_offset, part.q_len};
  });
}

}  // namespace attnlab

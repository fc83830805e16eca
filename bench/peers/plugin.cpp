// A peer as a plugin. A plan's first attend, which attnlab verifies and never times, copies the
// step into the library's favourite layout. Each call copies the result back, since attnlab
// verifies what was timed.
#include <omp.h>

#include <cstdio>
#include <optional>

#include "bench/peers/library.h"
#include "core/run/problem.h"
#include "core/support/integer.h"
#include "core/support/text.h"

namespace attnlab::peers {
namespace {

struct PlanState {
  int64_t tile_queries = 128;
  std::optional<DenseStep> step;
  std::vector<Call> calls;
};

template <class Work>
attnlab_status status_of(attnlab_message* message, const Work& work) {
  const auto failed = [&](attnlab_status status, const std::exception& error) {
    std::snprintf(message->text, sizeof message->text, "%s", error.what());
    return status;
  };
  try {
    work();
    return ATTNLAB_OK;
  } catch (const Unsupported& error) {
    return failed(ATTNLAB_UNSUPPORTED, error);
  } catch (const std::exception& error) {
    return failed(ATTNLAB_FAILED, error);
  }
}

void require_alike(std::span<const attnlab_sequence> sequences) {
  for (const attnlab_sequence& each : sequences) {
    if (each.q_len != sequences[0].q_len || each.kv_len != sequences[0].kv_len) {
      throw Unsupported("{} does not take ragged batches", library().name);
    }
  }
}

attnlab_status make_plan(const attnlab_problem* problem, attnlab_plan* plan,
                         attnlab_message* message) {
  return status_of(message, [&] {
    require_alike({problem->sequences, static_cast<size_t>(problem->batch)});
    auto state = std::make_unique<PlanState>();
    Tuning tuning;
    from_text(problem->tuning, tuning);
    for (const auto& [name, value] : tuning) {
      if (name != "block") throw BadInput("no tuning option '{}': expected block", name);
      state->tile_queries = parse_integer(value);
      require_range("block", state->tile_queries, 1, 1 << 20);
    }
    std::snprintf(plan->variant, sizeof plan->variant, "%s", library().version.c_str());
    plan->state = state.release();
  });
}

void release_plan(attnlab_plan* plan) { delete static_cast<PlanState*>(plan->state); }

attnlab_status attend(const attnlab_problem* problem, const attnlab_plan* plan,
                      const attnlab_buffers* buffers, attnlab_message* message) {
  return status_of(message, [&] {
    PlanState& state = *static_cast<PlanState*>(plan->state);
    if (!state.step) {
      omp_set_num_threads(problem->threads);
      state.step.emplace(*problem, *buffers, state.tile_queries);
      for (const QueryTile& tile : state.step->tiles()) {
        state.calls.push_back(prepare_call(*problem, tile));
      }
    }
    for (const Call& call : state.calls) call();
    state.step->scatter_output(*buffers);
  });
}

}  // namespace
}  // namespace attnlab::peers

const attnlab_plugin* attnlab_plugin_entry() {
  using namespace attnlab::peers;
  static const attnlab_kernel kernel{.size = sizeof(attnlab_kernel),
                                     .name = library().name,
                                     .summary = "another library's attention, on dense copies",
                                     .dtypes = ATTNLAB_F32 | ATTNLAB_F16 | ATTNLAB_BF16,
                                     .features = ATTNLAB_WINDOW,
                                     .plan = make_plan,
                                     .release = release_plan,
                                     .attend = attend};
  static const std::array<const attnlab_kernel*, 2> kernels{&kernel, nullptr};
  static const attnlab_plugin plugin{.size = sizeof(attnlab_plugin),
                                     .abi_version = ATTNLAB_ABI_VERSION,
                                     .memory = ATTNLAB_HOST_MEMORY,
                                     .kernels = kernels.data()};
  return &plugin;
}

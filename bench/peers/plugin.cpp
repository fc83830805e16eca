// A peer as a plugin. `prepare`, which is never timed, copies the step into the library's favourite
// layout. Each call leaves its result in attnlab's, since attnlab verifies what was timed.
#include <omp.h>

#include <cstdio>

#include "bench/peers/library.h"
#include "core/run/problem.h"
#include "core/support/integer.h"
#include "core/support/text.h"

namespace attnlab::peers {
namespace {

struct PlanState {
  Form form = library().forms.front();
  int64_t block = 128;
  Call call;
};

PlanState& state_of(const attnlab_plan* plan) { return *static_cast<PlanState*>(plan->state); }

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

PlanState read_tuning(const char* text) {
  PlanState state;
  Tuning tuning;
  from_text(text, tuning);
  for (const auto& [name, value] : tuning) {
    if (name == "form") {
      from_text(value, state.form);
    } else if (name == "block") {
      state.block = parse_integer(value);
      require_range("block", state.block, 1, 1 << 20);
    } else {
      throw BadInput("no tuning option '{}': expected form or block", name);
    }
  }
  return state;
}

attnlab_status make_plan(const attnlab_problem* problem, attnlab_plan* plan,
                         attnlab_message* message) {
  return status_of(message, [&] {
    const Library peer = library();
    const PlanState state = read_tuning(problem->tuning);
    if (std::ranges::count(peer.forms, state.form) == 0)
      throw Unsupported("it has no form {}", to_text(state.form));
    const bool is_as_given =
        problem->kv_dtype == problem->dtype && problem->k_scale == 1 && problem->v_scale == 1;
    if (!is_as_given && problem->kv_dtype != ATTNLAB_BYTES)
      throw Unsupported("it takes no cache of another dtype, or with a scale");
    std::snprintf(plan->variant, sizeof plan->variant, "%s", peer.version.c_str());
    plan->state = new PlanState(state);
  });
}

void release_plan(attnlab_plan* plan) { delete &state_of(plan); }

attnlab_status prepare(const attnlab_problem* problem, const attnlab_plan* plan,
                       const attnlab_buffers* buffers, attnlab_message* message) {
  return status_of(message, [&] {
    if (buffers->parents != nullptr && problem->window != 0)
      throw Unsupported("peers take no tree under a window");
    omp_set_num_threads(problem->threads);
    PlanState& state = state_of(plan);
    const Step step{*problem, *buffers, {problem->sequences, static_cast<size_t>(problem->batch)}};
    state.call = prepare_call(step, state.form, state.block);
  });
}

attnlab_status attend(const attnlab_problem* /*problem*/, const attnlab_plan* plan,
                      const attnlab_buffers* /*buffers*/, attnlab_message* message) {
  return status_of(message, state_of(plan).call);
}

}  // namespace
}  // namespace attnlab::peers

const attnlab_plugin* attnlab_plugin_entry() {
  using namespace attnlab::peers;
  static const attnlab_kernel kernel{.size = sizeof(attnlab_kernel),
                                     .name = library().name,
                                     .summary = "another library's attention, on dense copies",
                                     .dtypes = library().dtypes,
                                     .features = library().features,
                                     .plan = make_plan,
                                     .release = release_plan,
                                     .attend = attend,
                                     .prepare = prepare,
                                     .kv_formats = library().kv_formats};
  static const std::array<const attnlab_kernel*, 2> kernels{&kernel, nullptr};
  static const attnlab_plugin plugin{.size = sizeof(attnlab_plugin),
                                     .abi_version = ATTNLAB_ABI_VERSION,
                                     .memory = ATTNLAB_HOST_MEMORY,
                                     .kernels = kernels.data()};
  return &plugin;
}

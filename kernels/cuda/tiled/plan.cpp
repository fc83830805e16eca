#include "kernels/cuda/tiled/plan.h"

#include <numbers>

namespace attnlab::cuda {
namespace {

BlockShapes shapes_of(const PathRunners& runners, const Tuning& tuning) {
  BlockShapes shapes;
  std::string names;
  for (const CodePath path : {prefill_path, medium_path, decode_path}) {
    if (!runners[path]) continue;
    shapes[path] = runners[path]->shape();
    names += (names.empty() ? "" : ", ") + std::string(path_names[path]);
  }
  if (names.empty()) throw Unsupported("this GPU has too little shared memory for such a head");
  if (tuning.path && !shapes[*tuning.path]) {
    throw Unsupported(std::string("there is no ") + path_names[*tuning.path] +
                      " path for this problem, only " + names);
  }
  return shapes;
}

Scoring scoring_of(const attnlab_problem& problem, const attnlab_buffers& buffers) {
  const float scale = problem.scale * problem.k_scale;
  const bool transforms = problem.softcap != 0 || buffers.alibi_slopes != nullptr || !(scale > 0);
  return {.transforms = transforms,
          .factor = transforms ? 1 : scale * std::numbers::log2e_v<float>,
          .scale = problem.softcap != 0 ? scale / problem.softcap : scale,
          .softcap = problem.softcap,
          .alibi_slopes = buffers.alibi_slopes,
          .sink_logits = buffers.sink_logits};
}

}  // namespace

TiledPlan::TiledPlan(const attnlab_problem& problem, const Tuning& tuning, PathRunners runners)
    : runners_(std::move(runners)), capacity_(problem), layout_(problem) {
  capacity_.keys = std::min(capacity_.keys, tiled_length_limit - 1);
  const DeviceFacts device = {
      .processors = device_attribute(cudaDevAttrMultiProcessorCount),
      .key_bytes = layout_.k().bytes + (problem.latent != 0 ? 0 : layout_.v().bytes)};
  launches_ = plan_launches(problem, shapes_of(runners_, tuning), tuning, device);
  for (const PlannedLaunch& launch : launches_) {
    if (launch.part_rows >= tiled_length_limit)
      throw Unsupported("these splits need 2^30 rows or more");
    part_rows_ = std::max(part_rows_, static_cast<int>(launch.part_rows));
  }
  workspace_bytes_ = sizeof(float) * part_rows_ * (problem.v_dim + 2);
  counters_ = DeviceArray<unsigned>::zeros(1 + part_rows_);
}

std::string TiledPlan::variant() const {
  std::string name;
  for (const PlannedLaunch& launch : launches_) {
    if (launch.tasks > 0) name += (name.empty() ? "" : "+") + runners_[launch.path]->name();
  }
  return std::ranges::any_of(launches_, &PlannedLaunch::splits) ? name + "+split" : name;
}

void TiledPlan::run(const attnlab_problem& problem, const attnlab_buffers& buffers) const {
  auto* parts = static_cast<float*>(buffers.workspace);
  for (const PlannedLaunch& launch : launches_) {
    const TiledArguments arguments = {
        .sequences = buffers.sequences,
        .capacity = capacity_,
        .schedule = launch.schedule,
        .rules = KeyRules(problem, buffers),
        .page_size = Divisor(static_cast<int>(std::min(problem.page_size, tiled_length_limit))),
        .map = {launch.schedule.group, problem.q_heads},
        .q = buffers.q,
        .own = layout_.own(buffers),
        .extra = layout_.extra(buffers),
        .packings = {packing_of(layout_.k()), packing_of(layout_.v())},
        .scoring = scoring_of(problem, buffers),
        .results = {.out = buffers.out,
                    .lse = buffers.lse,
                    .part_rows = part_rows_,
                    .part_out = parts,
                    .part_lse = parts + int64_t{part_rows_} * problem.v_dim},
        .counters = {counters_.data(), counters_.data() + 1}};
    runners_[launch.path]->run(arguments, launch.blocks, buffers.stream);
  }
}

}  // namespace attnlab::cuda

#include "bench/worker/isolated_subject.h"

#include "core/formats/case_file.h"

namespace attnlab::conformance {
namespace {

/// A large case gets more time, as if the kernel ran at this many FLOP/s.
constexpr double slowest_kernel = 2e7;

/// A kernel pads a request to whole tiles, and each key has to be appended.
double flops_of(const Layer& layer, const Lengths& lengths) {
  constexpr int64_t tile_queries = 16;
  constexpr int64_t tile_keys = 64;
  return 2.0 * static_cast<double>((lengths.q_len + tile_queries) * layer.q_heads) *
         static_cast<double>((lengths.kv_len + tile_keys) * (layer.head_dim + layer.v_dim));
}

}  // namespace

IsolatedSubject::IsolatedSubject(WorkerOptions options, KernelChoice kernel)
    : process_(std::move(options)), kernel_(std::move(kernel)) {
  try {
    abilities_ = process_.ask(request_for("describe", {}, {}), default_timeout_seconds).abilities;
  } catch (const ChildDied& error) {
    throw KernelFailure("while loading {}, {}", process_.options().plugin.value_or("").string(),
                        error.what());
  }
}

Output IsolatedSubject::attend(const Case& item, const RunOptions& run) {
  double flops = 0;
  for (const Lengths& lengths : item.sequences) flops += flops_of(item.layer, lengths);
  if (run.contract.attends_twice) flops *= 2;
  return take_output(ask(request_for("attend", run, to_tensor_file(item)), flops).tensors);
}

Output IsolatedSubject::merge(const Output& parts) {
  return take_output(ask(request_for("merge", {}, to_tensors(parts)), 0).tensors);
}

Judgement IsolatedSubject::play(const Script& script) {
  const Case layer_alone = random_case(script.layer, {{0, 0}}, 0);
  WorkerRequest request = request_for("play", script.run, to_tensor_file(layer_alone));
  request.script = script;
  const int64_t longest = script.room().length;
  double flops = 0;
  for (const Operation& operation : script.operations)
    flops += flops_of(script.layer, {operation.amount, longest});
  return ask(request, flops).judgement;
}

std::optional<CodeCoverage> IsolatedSubject::coverage() {
  // A new process knows nothing of what the last one reached.
  if (!abilities_.is_emulated || has_died_ || has_hung_) return std::nullopt;
  return ask(request_for("coverage", {}, {}), 0).coverage;
}

WorkerRequest IsolatedSubject::request_for(const char* op, const RunOptions& run,
                                           TensorFile tensors) const {
  WorkerRequest request{.op = op,
                        .seed = run.cache.seed,
                        .poison = run.cache.filler,
                        .spare_pages = run.cache.spare_pages,
                        .contract = run.contract,
                        .tensors = std::move(tensors)};
  const Point point{.kernel = kernel_, .run = run};
  for (const Axis& axis : axes()) {
    if (axis.group >= AxisGroup::kernel) request.axes[axis.name] = axis.get(point);
  }
  return request;
}

WorkerReply IsolatedSubject::ask(const WorkerRequest& request, double flops) try {
  const double seconds = process_.options().timeout_seconds + flops / slowest_kernel;
  // Once it has hung the verdict is settled, and shrinking should not wait as long for each try.
  return process_.ask(request, has_hung_ ? seconds / 20 : seconds);
} catch (const ChildHung&) {
  has_hung_ = true;
  throw;
} catch (const ChildDied&) {
  has_died_ = true;
  throw;
}

}  // namespace attnlab::conformance

#include "check/subject.h"

#include <algorithm>

#include "check/screen.h"
#include "core/run/run_case.h"

namespace attnlab::conformance {
namespace {

Output as_declared(Output output, const Kernel& kernel) {
  if (!has_lse(output, kernel.info())) output.lse = {};
  return output;
}

/// An audit copies the whole cache twice for each step.
RunOptions with_audit(RunOptions run, int64_t cache_bytes, int64_t steps) {
  constexpr int64_t most_audited_bytes = 64 << 20;
  constexpr int64_t most_filled_bytes = int64_t{2} << 30;
  const bool poisoned = run.cache.filler == Filler::nan || run.cache.filler == Filler::large;
  run.cache.audit = poisoned && cache_bytes <= most_audited_bytes / std::max<int64_t>(steps, 16);
  run.contract.compares_inputs = true;
  run.cache.sparse = cache_bytes > most_filled_bytes;
  return run;
}

/// The device is the whole process's, so the setting lasts for one case.
class ProcessorSetting {
 public:
  ProcessorSetting(Device& device, const Contract& contract) : device_(device) {
    device.use_one_processor(contract.one_processor);
  }
  ProcessorSetting(const ProcessorSetting&) = delete;
  ProcessorSetting& operator=(const ProcessorSetting&) = delete;
  ~ProcessorSetting() { device_.use_one_processor(false); }

 private:
  Device& device_;
};

class ExecutorCache final : public CacheUnderTest {
 public:
  ExecutorCache(const Kernel& kernel, const Script& script, const RunOptions& run)
      : kernel_(kernel), executor_(kernel, script.layer, run, script.room()) {}

  Output step(std::span<const Work> batch, const TokenSource& tokens) override {
    return as_declared(executor_.run(batch, tokens), kernel_);
  }

  void release(RequestId request) override { executor_.release(request); }
  void fork(RequestId source, RequestId copy) override {
    executor_.fork(source, copy, executor_.pages().length(source));
  }
  void rollback(RequestId request, int64_t tokens) override { executor_.rollback(request, tokens); }

 private:
  const Kernel& kernel_;
  Executor executor_;
};

}  // namespace

Abilities KernelSubject::abilities() const {
  const KernelInfo& info = kernel_.info();
  return {
      .name = info.name,
      .dtypes = info.dtypes,
      .features = info.features,
      .origin = info.origin,
      .tensor_cores = kernel_.may_use_tensor_cores(),
      .is_screen = info.origin == Origin::attnlab && info.name == screening_kernel().info().name,
      .is_emulated = kernel_.device().info().kind == DeviceKind::emulator,
      .batches = true,
      .paged = true,
      .merges = info.has_merge,
      .runs_cache_scripts = true,
      .forks = true,
      .rolls_back = true};
}

Output KernelSubject::attend(const Case& item, const RunOptions& run) {
  const ProcessorSetting setting(kernel_.device(), run.contract);
  const int64_t steps = 1 + item.longest_kv_len() / run.chunk;
  return as_declared(run_case(kernel_, item, with_audit(run, cache_for(item, run).bytes, steps)),
                     kernel_);
}

Output KernelSubject::merge(const Output& parts) { return run_merge(kernel_, parts); }

Judgement KernelSubject::play(const Script& script) {
  const ProcessorSetting setting(kernel_.device(), script.run.contract);
  const CacheOptions& options = script.run.cache;
  const int64_t pages = pages_to_allocate(script.layer.spec, options, script.room());
  const int64_t bytes = lay_out(script.layer, options, pages).bytes;
  ExecutorCache cache(kernel_, script,
                      with_audit(script.run, bytes, std::ssize(script.operations)));
  return play_script(script, cache);
}

}  // namespace attnlab::conformance

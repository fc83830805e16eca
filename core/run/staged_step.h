#pragma once

#include "core/attention/token_source.h"
#include "core/cache/page_map.h"
#include "core/cache/storage.h"
#include "core/run/device.h"
#include "core/run/kernel.h"
#include "core/run/step_tensors.h"
#include "core/support/tensor.h"

namespace attnlab {

/// Device memory for a kernel to write: NaN at first, and followed by a canary.
class GuardedTensor {
 public:
  GuardedTensor(Device& device, const char* name, DType dtype, Shape shape);

  std::byte* data() const { return memory_.get(); }

  void poison() const;

  /// Both throw KernelFailure if the canary has changed.
  void require_intact() const;
  Tensor download() const;

 private:
  Device& device_;
  const char* name_;
  DType dtype_;
  Shape shape_;
  int64_t bytes_;
  Memory memory_;
};

struct Output {
  Tensor out;  ///< [tokens, q_heads, v_dim]
  Tensor lse;  ///< [tokens, q_heads]
};

/// Whether the kernel gave an lse in this output.
bool has_lse(const Output& output, const KernelInfo& kernel);

struct TimedPlan {
  std::unique_ptr<Plan> plan;
  double seconds = 0;  ///< on the host's clock
};

TimedPlan timed_plan(const Kernel& kernel, const Problem& problem);

/// One step, planned and with its inputs on the device. append and attend may be repeated.
class StagedStep {
 public:
  struct Inputs {
    std::span<const Work> work;
    const TokenSource& tokens;
    const PageMap& pages;
    const Storage& storage;
    const CacheOptions& cache;
  };

  StagedStep(const Kernel& kernel, Problem problem, const Inputs& inputs);

  const Problem& problem() const { return problem_; }
  const Plan& plan() const { return *planned_.plan; }
  double plan_seconds() const { return planned_.seconds; }
  const StepTensors& tensors() const { return tensors_; }

  // Each does nothing if the step has no such tokens.
  void append();
  /// Only the first call counts.
  void prepare();
  void attend();

  /// Waits for attend and fetches its results. Throws KernelFailure if it wrote out of bounds.
  Output output() const;
  /// Waits for attend, and sets out and lse back to NaN.
  void poison_results() const;

  using InputCopies = std::vector<std::vector<std::byte>>;
  InputCopies copy_inputs() const;
  /// Throws KernelFailure if an input differs from its copy.
  void require_unchanged(const InputCopies& before) const;

 private:
  struct Input {
    std::string name;
    int64_t bytes;
    Memory memory;
  };

  template <class T>
  const T* hold(const std::string& name, std::span<const T> values);
  void stage_tokens(const Inputs& inputs);
  void stage_page_table(const Inputs& inputs);
  void stage_extra_keys(const Inputs& inputs);

  Device& device_;
  Problem problem_;
  TimedPlan planned_;
  GuardedTensor out_, lse_, workspace_;
  StepTensors tensors_;
  std::optional<Storage> extra_;
  std::vector<Input> held_;
  Buffers buffers_{};
  bool appends_ = problem_.appended_tokens() > 0;
  bool attends_ = problem_.query_tokens() > 0;
  bool is_prepared_ = false;
};

}  // namespace attnlab

// A plan picks a SIMD target and cuts the step into tasks. attend runs the tasks on whichever
// threads are free, then joins the parts of those that were split by keys, always in key order.
#include "kernels/cpu/cpu_kernel.h"

#include <algorithm>

#include "core/support/parallel_for.h"
#include "kernels/cpu/append.h"
#include "kernels/cpu/merge.h"
#include "kernels/cpu/targets.h"

namespace attnlab::cpu {
namespace {

class CpuPlan final : public Plan {
 public:
  CpuPlan(const Problem& problem, const Target& target)
      : problem_(problem),
        target_name_(target.name),
        routines_(target.routines(problem.layer.dtype, loaded_format(problem.layer))),
        schedule_(make_schedule(problem, routines_.tiling)),
        workspace_(problem, routines_.tiling, schedule_),
        appender_(problem, routines_.convert) {}

  int64_t workspace_bytes() const override { return workspace_.bytes(); }

  std::string variant() const override {
    if (!takes(CodePath::decode)) return target_name_ + " prefill";
    return target_name_ + (takes(CodePath::prefill) ? " prefill+decode" : " decode");
  }

  void append(const Buffers& buffers) override { appender_.run(buffers); }

  void attend(const Buffers& buffers) override {
    run_each(schedule_.tasks, routines_.attend, buffers);
    run_each(schedule_.splits, routines_.join, buffers);
  }

 private:
  bool takes(CodePath code_path) const {
    return std::any_of(schedule_.tasks.begin(), schedule_.tasks.end(),
                       [code_path](const Task& task) { return task.code_path == code_path; });
  }

  template <class Item>
  void run_each(const std::vector<Item>& items, void (*routine)(const Operands&, const Item&),
                const Buffers& buffers) const {
    parallel_for(std::ssize(items), problem_.options.threads, [&](int64_t index, int thread) {
      const Operands operands{.problem = problem_,
                              .buffers = buffers,
                              .widths = workspace_.widths(),
                              .partials = workspace_.partials(buffers.workspace),
                              .scratch = workspace_.scratch(buffers.workspace, thread)};
      routine(operands, items[index]);
    });
  }

  const Problem& problem_;
  std::string target_name_;
  Routines routines_;
  Schedule schedule_;
  WorkspaceLayout workspace_;
  Appender appender_;
};

KernelInfo describe_cpu_kernel() {
  std::vector<Tuning> tunings;
  for (const Target& target : available_targets()) tunings.push_back({{"simd", target.name}});
  return {.name = "cpu",
          .summary = "tiled online softmax over pages, with SIMD chosen at run time",
          .dtypes = {DType::f32, DType::f16, DType::bf16},
          .features = original_features | later_terms | format_features,
          .tunings = tunings};
}

class CpuKernel final : public Kernel {
 public:
  CpuKernel() : Kernel(describe_cpu_kernel(), cpu_device()) {}

  void merge(const Merge& merge) const override { merge_parts(merge); }

 private:
  std::unique_ptr<Plan> make_plan(const Problem& problem) const override {
    return std::make_unique<CpuPlan>(problem, choose_target(problem.options.tuning));
  }
};

}  // namespace
}  // namespace attnlab::cpu

std::unique_ptr<attnlab::Kernel> attnlab::make_cpu_kernel() {
  return std::make_unique<cpu::CpuKernel>();
}

// A program of its own, since it replaces operator new.
#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <new>

#include "core/run/run_case.h"
#include "kernels/cpu/cpu_kernel.h"
#include "tests/support/assertions.h"

namespace {
std::atomic<std::int64_t> allocations = 0;
}  // namespace

// Not inlined, or the compiler would warn that `free` gets what `new` returned.
[[gnu::noinline]] void* operator new(std::size_t bytes) {
  ++allocations;
  if (void* const memory = std::malloc(bytes + 1)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(bytes + 1);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept {
  std::free(memory);
}

namespace attnlab {
namespace {

class CountedPlan final : public Plan {
 public:
  CountedPlan(std::unique_ptr<Plan> plan, int64_t& count) : plan_(std::move(plan)), count_(count) {}

  int64_t workspace_bytes() const override { return plan_->workspace_bytes(); }
  std::string variant() const override { return plan_->variant(); }
  void append(const Buffers& buffers) override { counted(&Plan::append, buffers); }
  void attend(const Buffers& buffers) override { counted(&Plan::attend, buffers); }

 private:
  void counted(void (Plan::*call)(const Buffers&), const Buffers& buffers) {
    const int64_t before = allocations;
    (*plan_.*call)(buffers);
    count_ += allocations - before;
  }

  std::unique_ptr<Plan> plan_;
  int64_t& count_;
};

struct CountedKernel final : Kernel {
  CountedKernel() : Kernel(make_cpu_kernel()->info(), cpu_device()) {}

  void merge(const Merge& merge) const override { cpu->merge(merge); }
  std::unique_ptr<Plan> make_plan(const Problem& problem) const override {
    const int64_t before = allocations;
    auto plan = std::make_unique<CountedPlan>(cpu->plan(problem), in_calls);
    in_planning += allocations - before;
    return plan;
  }

  std::unique_ptr<Kernel> cpu = make_cpu_kernel();
  mutable int64_t in_planning = 0;
  mutable int64_t in_calls = 0;
};

TEST(CpuKernel, AttendAndAppendAllocateNothingOnceTheThreadsExist) {
  Layer layer{.q_heads = 6, .kv_heads = 2, .head_dim = 32, .v_dim = 32, .dtype = DType::f16};
  for (const char* format : {"f16", "fp8", "q4_0", "int8_per_token"}) {
    from_text(format, layer.kv_dtype);
    const Case item = random_case(layer, {{1, 3000}, {40, 200}}, 1);
    run_case(*make_cpu_kernel(), item, {.kernel = {.threads = 3}});
    const CountedKernel kernel;
    run_case(kernel, item, {.kernel = {.threads = 3}});
    EXPECT_GT(kernel.in_planning, 0);
    EXPECT_EQ(kernel.in_calls, 0) << format;
  }
}

}  // namespace
}  // namespace attnlab

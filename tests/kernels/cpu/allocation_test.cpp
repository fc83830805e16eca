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

struct Counts {
  int64_t plan = 0;
  int64_t append = 0;
  int64_t attend = 0;
};

class CountedPlan final : public Plan {
 public:
  CountedPlan(std::unique_ptr<Plan> plan, Counts& counts)
      : plan_(std::move(plan)), counts_(counts) {}

  int64_t workspace_bytes() const override { return plan_->workspace_bytes(); }
  std::string variant() const override { return plan_->variant(); }
  void append(const Buffers& buffers) override { counts_.append += count(&Plan::append, buffers); }
  void attend(const Buffers& buffers) override { counts_.attend += count(&Plan::attend, buffers); }

 private:
  int64_t count(void (Plan::*call)(const Buffers&), const Buffers& buffers) {
    const int64_t before = allocations;
    (*plan_.*call)(buffers);
    return allocations - before;
  }

  std::unique_ptr<Plan> plan_;
  Counts& counts_;
};

struct CountedKernel final : Kernel {
  CountedKernel() : Kernel(make_cpu_kernel()->info(), cpu_device()) {}

  void merge(const Merge& merge) const override { cpu->merge(merge); }
  std::unique_ptr<Plan> make_plan(const Problem& problem) const override {
    const int64_t before = allocations;
    auto plan = std::make_unique<CountedPlan>(cpu->plan(problem), counts);
    counts.plan += allocations - before;
    return plan;
  }

  std::unique_ptr<Kernel> cpu = make_cpu_kernel();
  mutable Counts counts;
};

TEST(CpuKernel, AttendAllocatesNothingOnceTheThreadsExist) {
  constexpr int threads = 3;
  Layer layer{.q_heads = 6, .kv_heads = 2, .head_dim = 32, .v_dim = 32, .dtype = DType::f16};
  for (const char* format : {"f16", "fp8", "q4_0", "int8_per_token"}) {
    from_text(format, layer.kv_dtype);
    const Case item = random_case(layer, {{1, 3000}, {40, 200}}, 1);
    run_case(*make_cpu_kernel(), item, {.kernel = {.threads = threads}});
    const CountedKernel kernel;
    run_case(kernel, item, {.kernel = {.threads = threads}});
    EXPECT_GT(kernel.counts.plan, 0);
    EXPECT_EQ(kernel.counts.attend, 0) << format;
    // Each thread keeps two rows for encoding, which it makes when it first needs them.
    EXPECT_LE(kernel.counts.append, layer.kv_dtype.grouping ? 2 * threads : 0) << format;
  }
}

}  // namespace
}  // namespace attnlab

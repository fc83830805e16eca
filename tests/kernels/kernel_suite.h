// The fixture that runs a test on every registered kernel, device and SIMD target.
#pragma once

#include "core/run/run_case.h"
#include "core/support/option.h"
#include "tests/support/assertions.h"

namespace attnlab {

struct Subject {
  DeviceKind device = DeviceKind::cpu;
  std::string kernel;
  Tuning tuning;
};

std::ostream& operator<<(std::ostream& stream, const Subject& subject);

class KernelSuite : public testing::TestWithParam<Subject> {
 protected:
  void SetUp() override;
  /// Skips the test, with the kernel's reason, if it has refused every case.
  void TearDown() override;

  /// Six query heads on two KV heads: a map that goes wrong shows, unlike with powers of two.
  /// It has a dim, and by default a dtype, that the kernel takes.
  Layer small_layer(const Spec& spec = {}, std::optional<DType> dtype = {}) const;

  /// Shuffled pages, NaN in every unused slot, and an audit of the cache after each step.
  RunOptions audited() const;

  const Kernel& kernel() const { return *kernel_; }

  /// Empty if the kernel refuses the case. It has no lse unless the kernel declares that.
  std::optional<Output> run(const Case& item, const RunOptions& options);

  void expect_right(const Case& item, const RunOptions& options);
  void expect_right(const Case& item) { expect_right(item, audited()); }

  /// Fails the test unless the kernel may refuse the case.
  void note_refusal(const Unsupported& refusal, const Case& item, const RunOptions& options);
  Output as_declared(Output output) const;

 private:
  std::unique_ptr<Kernel> kernel_;
  int64_t dim_ = 0;
  std::string refusal_;
  int cases_run_ = 0;
};

}  // namespace attnlab

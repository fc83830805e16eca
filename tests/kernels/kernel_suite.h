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
  static Layer small_layer(const Spec& spec = {}, DType dtype = DType::bf16);

  /// Shuffled pages, NaN in every unused slot, and an audit of the cache after each step.
  RunOptions audited() const;

  const Kernel& kernel() const { return *kernel_; }

  /// Empty if the kernel refuses the case, which it may only do for a reason that it declares.
  std::optional<Output> run(const Case& item, const RunOptions& options);

  void expect_right(const Case& item, const RunOptions& options);
  void expect_right(const Case& item) { expect_right(item, audited()); }

 private:
  std::unique_ptr<Kernel> kernel_;
  std::string refusal_;
  int cases_run_ = 0;
};

}  // namespace attnlab

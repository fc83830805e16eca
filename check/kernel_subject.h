#pragma once

#include "check/subject.h"

namespace attnlab::conformance {

/// A kernel on attnlab's own cache, which it fills with its own append. A cache that is small
/// enough is audited after every step.
class KernelSubject final : public Subject {
 public:
  explicit KernelSubject(const Kernel& kernel) : kernel_(kernel) {}

  Abilities abilities() const override;
  Output attend(const Case& item, const RunOptions& run) override;
  Output merge(const Output& parts) override;
  Judgement play(const Script& script) override;

 private:
  const Kernel& kernel_;
};

}  // namespace attnlab::conformance

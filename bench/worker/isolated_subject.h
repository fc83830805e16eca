// A plugin's kernel in a worker process, so that a crash or a hang fails one case.
#pragma once

#include "bench/worker/worker.h"

namespace attnlab::conformance {

class IsolatedSubject final : public Subject {
 public:
  /// The program must be of this very build. Throws like Catalog, and KernelFailure if loading the
  /// plugin kills the process.
  IsolatedSubject(WorkerOptions options, KernelChoice kernel);

  Abilities abilities() const override { return abilities_; }
  Output attend(const Case& item, const RunOptions& run) override;
  Output merge(const Output& parts) override;
  Judgement play(const Script& script) override;
  std::optional<CodeCoverage> coverage() override;

 private:
  WorkerRequest request_for(const char* op, const RunOptions& run, TensorFile tensors) const;
  WorkerReply ask(const WorkerRequest& request, double flops);

  WorkerProcess process_;
  KernelChoice kernel_;
  Abilities abilities_;
  bool has_hung_ = false, has_died_ = false;
};

}  // namespace attnlab::conformance

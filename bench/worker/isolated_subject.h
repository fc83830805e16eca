// A plugin's kernel in a process of its own, so that a crash or a hang fails one case.
#pragma once

#include "check/subject.h"
#include "core/formats/safetensors.h"
#include "core/support/child_process.h"
#include "scenarios/point.h"

namespace attnlab::conformance {

struct Isolation {
  Path program;  ///< an attnlab command of this very build
  Path plugin;
  KernelChoice kernel;
  double timeout = 10;  ///< seconds for a small case
};

class IsolatedSubject final : public Subject {
 public:
  /// Throws like Catalog, and KernelFailure if loading the plugin kills the process.
  explicit IsolatedSubject(Isolation isolation);

  Abilities abilities() const override { return abilities_; }
  Output attend(const Case& item, const RunOptions& run) override;
  Output merge(const Output& parts) override;
  Judgement play(const Script& script) override;

 private:
  void start();
  TensorFile ask(const char* verb, TensorFile request, double flops);

  Isolation isolation_;
  std::unique_ptr<ChildProcess> worker_;
  Abilities abilities_;
  bool has_hung_ = false;
};

/// The other end: the command `check-worker`.
void serve_checks();

}  // namespace attnlab::conformance

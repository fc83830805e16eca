// Whatever is under test: a kernel, a plugin in another process, a Python function, a cache.
#pragma once

#include "check/judgement.h"
#include "check/suite/cache_script.h"
#include "core/attention/case.h"
#include "core/run/executor.h"
#include "core/support/integer.h"

namespace attnlab::conformance {

/// What a subject may be asked. The suite leaves out the rest.
struct Abilities {
  std::string name;
  std::vector<DType> dtypes;
  Features features = ATTNLAB_WINDOW;
  std::vector<int64_t> head_dims;  ///< empty: any
  int64_t max_len = max_position;  ///< of a sequence's keys

  Origin origin = Origin::user;
  Features offered = known_features();  ///< those that code of its kind could declare
  bool tensor_cores = true;             ///< it may run on them
  bool is_screen = false;  ///< it is the kernel that picks the rows of large cases to judge
  bool is_emulated = false;
  bool gives_numbers = true;  ///< and not masks
  bool attends = true;        ///< takes whole cases
  bool batches = false;       ///< takes several requests at once
  bool paged = false;         ///< reads a cache that attnlab lays out, so RunOptions matter
  bool merges = false;
  bool runs_cache_scripts = false;
  bool forks = false;               ///< in those scripts
  bool rolls_back = false;          ///< likewise
  std::optional<int64_t> capacity;  ///< the live requests that its cache holds

  bool operator==(const Abilities&) const = default;
};

/// A call may throw Unsupported, which skips the case, or KernelFailure, which is wrong.
class Subject {
 public:
  virtual ~Subject() = default;

  virtual Abilities abilities() const = 0;

  /// lse may be left empty.
  virtual Output attend(const Case& /*item*/, const RunOptions& /*run*/) {
    throw Unsupported("it has no attend");
  }

  /// Like run_merge.
  virtual Output merge(const Output& /*parts*/) { throw Unsupported("it has no merge"); }

  /// play_script on a fresh cache.
  virtual Judgement play(const Script& /*script*/) { throw Unsupported("it has no cache"); }

  /// Of its calls so far, if it is emulated.
  virtual std::optional<CodeCoverage> coverage() { return std::nullopt; }
  /// What its last call chose for itself, such as an autotuned kernel's configuration.
  virtual std::string choices() { return ""; }
  /// How many values of Contract::turn would have made a difference to its last case.
  virtual int turns() { return 1; }
};

/// A kernel on attnlab's own cache, which it fills with its own append. A cache that is small
/// enough is audited after every step.
class KernelSubject final : public Subject {
 public:
  explicit KernelSubject(const Kernel& kernel) : kernel_(kernel) {}

  Abilities abilities() const override;
  Output attend(const Case& item, const RunOptions& run) override;
  Output merge(const Output& parts) override;
  Judgement play(const Script& script) override;
  std::optional<CodeCoverage> coverage() override { return kernel_.device().coverage(); }

 private:
  const Kernel& kernel_;
};

}  // namespace attnlab::conformance

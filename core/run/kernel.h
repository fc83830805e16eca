#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/run/device.h"
#include "core/run/problem.h"

namespace attnlab {

struct KernelChoice {
  std::string name;                  ///< empty: the device's tuned kernel
  std::optional<DeviceKind> device;  ///< absent: where the kernel natively runs
};

struct KernelInfo {
  std::string name;
  std::string summary;
  std::vector<DType> dtypes;
  Features features = 0;
  bool has_append = true;  ///< if not, its plans fill the cache with plain copies
  bool has_merge = true;
  /// One for each code path that can be forced on this machine, such as a SIMD target.
  std::vector<Tuning> tunings = {{}};
};

/// A kernel made ready for one problem. append and attend allocate nothing, do not wait for the
/// device, and may be called again on the same buffers.
class Plan {
 public:
  virtual ~Plan() = default;

  virtual int64_t workspace_bytes() const = 0;
  /// Names the code path that attend takes.
  virtual std::string variant() const = 0;
  virtual void append(const Buffers& buffers) = 0;
  virtual void attend(const Buffers& buffers) = 0;
};

/// One implementation of attention on one device. It never falls back to another.
class Kernel {
 public:
  Kernel(KernelInfo info, Device& device) : info_(std::move(info)), device_(device) {}
  virtual ~Kernel() = default;

  const KernelInfo& info() const { return info_; }
  Device& device() const { return device_; }

  /// Throws Unsupported, with the reason, for a problem outside the kernel's reach. The problem
  /// must outlive the plan.
  std::unique_ptr<Plan> plan(const Problem& problem) const;

  virtual void merge(const Merge& merge) const = 0;

 private:
  /// Gets only problems with the dtypes and features that info() declares.
  virtual std::unique_ptr<Plan> make_plan(const Problem& problem) const = 0;

  KernelInfo info_;
  Device& device_;
};

}  // namespace attnlab

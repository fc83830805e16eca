#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/cache/layout.h"
#include "core/run/device.h"
#include "core/run/problem.h"

namespace attnlab {

struct KernelChoice {
  std::string name;                  ///< empty: the device's tuned kernel
  std::optional<DeviceKind> device;  ///< absent: where the kernel natively runs
};

/// Users' code is held to less than attnlab's own: it may multiply a hidden value by a weight of 0,
/// so unused memory holds no NaN, and it need only meet the lenient bound.
enum class Origin { attnlab, user };
constexpr Filler poison_for(Origin origin) {
  return origin == Origin::user ? Filler::large : Filler::nan;
}
constexpr bool needs_strict_bound(Origin origin) { return origin == Origin::attnlab; }

/// Any further limit, such as on the dim, is for the kernel's plan to refuse.
struct KernelInfo {
  std::string name;
  std::string summary;
  std::vector<DType> dtypes;
  Features features = 0;
  bool has_append = true;  ///< if not, its plans fill the cache with plain copies
  bool has_merge = true;
  /// Any call may leave lse unwritten, as a Python function does that returns only out.
  bool lse_is_optional = false;
  /// One for each code path that can be forced on this machine, such as a SIMD target.
  std::vector<Tuning> tunings = {{}};
  Origin origin = Origin::attnlab;
  /// Where it can run, its default first. A Kernel adds its own device to an empty list.
  std::vector<DeviceKind> devices;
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
  /// Runs once, between the first append and the first attend, and is never timed.
  virtual void prepare(const Buffers& /*buffers*/) {}
  virtual void attend(const Buffers& buffers) = 0;
};

/// One implementation of attention on one device. It never falls back to another.
class Kernel {
 public:
  Kernel(KernelInfo info, Device& device) : info_(std::move(info)), device_(device) {
    if (info_.devices.empty()) info_.devices = {device.info().kind};
  }
  virtual ~Kernel() = default;

  const KernelInfo& info() const { return info_; }
  Device& device() const { return device_; }
  /// A user's code may hand its work to a GPU, wherever its buffers are.
  bool may_use_tensor_cores() const {
    return info_.origin == Origin::user || device_.info().kind != DeviceKind::cpu;
  }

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

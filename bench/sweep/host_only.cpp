#include "bench/sweep/host_only.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

namespace attnlab {
namespace {

/// Its memory is only addresses, and reads as zeros. A copy costs what it costs a GPU's host: one
/// pass over the bytes, between the caller's memory and a buffer of the driver's.
class IdleGpu final : public Device {
 public:
  int64_t waits() const { return waits_; }

  const DeviceInfo& info() const override { return info_; }
  int64_t free_bytes() const override { return int64_t{80} << 30; }

  Memory allocate(int64_t bytes) override {
    waits_ += 2;  // now, and when it is freed
    void* const start = mmap(nullptr, bytes + 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) throw std::bad_alloc();
    allocations_[static_cast<std::byte*>(start)] = {.bytes = bytes};
    return {static_cast<std::byte*>(start), [this, bytes](std::byte* memory) {
              allocations_.erase(memory);
              munmap(memory, bytes + 1);
            }};
  }

  void copy(void* to, const void* from, int64_t bytes) override {
    if (bytes == 0) return;
    ++waits_;
    if (const Allocation* source = allocation_at(from)) {
      if (allocation_at(to) != nullptr) return;
      std::memset(to, from == source->last_filled ? source->filler : 0, bytes);
      return;
    }
    for (int64_t done = 0; done < bytes; done += std::ssize(buffer_)) {
      std::memcpy(buffer_.data(), static_cast<const std::byte*>(from) + done,
                  std::min(bytes - done, std::ssize(buffer_)));
    }
  }

  /// Canaries must read back as they were filled, or a step would end early.
  void fill(void* to, std::uint8_t value, int64_t bytes) override {
    if (bytes == 0) return;
    ++waits_;
    Allocation& allocation = *allocation_at(to);
    if (value == 0xff) return;  // a result's poison, which a kernel would overwrite
    allocation.last_filled = to;
    allocation.filler = value;
  }

  void* stream() const override { return nullptr; }
  void synchronize() override { ++waits_; }
  double time(const std::function<void()>& work) override {
    ++waits_;
    work();
    return 1e-6;  // so short that a point gets the most repeats that it can
  }
  void evict_caches() override {}
  std::optional<Counters> take_counters() override { return std::nullopt; }

 private:
  struct Allocation {
    int64_t bytes = 0;
    const void* last_filled = nullptr;
    std::uint8_t filler = 0;
  };

  Allocation* allocation_at(const void* address) {
    const auto* const byte = static_cast<const std::byte*>(address);
    const auto above = allocations_.upper_bound(byte);
    if (above == allocations_.begin()) return nullptr;
    auto& [start, allocation] = *std::prev(above);
    return byte - start <= allocation.bytes ? &allocation : nullptr;
  }

  DeviceInfo info_{DeviceKind::gpu};
  std::map<const std::byte*, Allocation> allocations_;
  std::vector<std::byte> buffer_ = std::vector<std::byte>(1 << 20);
  int64_t waits_ = 0;
};

/// Plans as the real kernel does, and launches nothing.
class IdleKernel final : public Kernel {
 public:
  IdleKernel(const Kernel& real, Device& device) : Kernel(real.info(), device), real_(real) {}
  void merge(const Merge& /*merge*/) const override {}

 private:
  struct IdlePlan final : Plan {
    explicit IdlePlan(std::unique_ptr<Plan> planned) : real(std::move(planned)) {}
    int64_t workspace_bytes() const override { return real->workspace_bytes(); }
    std::string variant() const override { return real->variant(); }
    void append(const Buffers& /*buffers*/) override {}
    void attend(const Buffers& /*buffers*/) override {}

    std::unique_ptr<Plan> real;
  };

  std::unique_ptr<Plan> make_plan(const Problem& problem) const override {
    return std::make_unique<IdlePlan>(real_.plan(problem));
  }

  const Kernel& real_;
};

/// Its rows claim a time, so that rivals go on to their rounds. They must not leave this file.
class HostOnlyRunner final : public PointRunner {
 public:
  int64_t waits() const { return device_.waits(); }

  KernelChoice complete(const KernelChoice& choice) override {
    if (choice.device == DeviceKind::cpu) return planners_.complete(choice);
    return planners_.complete({choice.name, DeviceKind::emulator});
  }
  void require_runnable(const Point& point) override {
    planners_.open(point.kernel);
    planners_.require_runnable(point);
  }

  std::vector<Row> run(const Point& point, const MeasureOptions& options) override {
    const IdleKernel kernel(planners_.open(point.kernel), device_);
    std::vector<Row> rows;
    for (PhaseResult& result : measure(kernel, point, options, memo_)) {
      // Results are wrong, since nothing computes them. But a step that threw has left work out.
      if (result.status == Status::wrong && result.verification.rows_checked == 0)
        throw KernelFailure("{}", result.reason);
      if (result.status != Status::skipped) {
        result.status = Status::ok;
        result.seconds = {1};
      }
      rows.push_back(make_row(point, result, {}, std::nullopt));
    }
    return rows;
  }

 private:
  CatalogRunner planners_;
  IdleGpu device_;
  Memo memo_;
};

}  // namespace

HostOnlyCounts run_host_only(std::vector<Point> points, const MeasureOptions& options) {
  HostOnlyRunner runner;
  HostOnlyCounts counts;
  for (const Row& row : run_sweep(std::move(points), runner, {.quiet = true, .measure = options})) {
    if (row[column::phase] != Phase::append) continue;  // every point has one such row
    ++counts.points;
    if (row[column::status] == Status::skipped) ++counts.refused;
  }
  counts.waits = runner.waits();
  return counts;
}

}  // namespace attnlab

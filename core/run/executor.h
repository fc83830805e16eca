#pragma once

#include "core/cache/cache.h"
#include "core/run/staged_step.h"

namespace attnlab {

/// How q and the new keys and values lie in memory when Python code gets them.
enum class Views {
  dense,
  transposed,    ///< [heads, tokens, dim]
  sliced,        ///< parts of wider rows, as of a fused projection
  unit_strides,  ///< dense, but an axis of size 1 has a stride that means nothing
};
constexpr auto choices(Views) {
  return std::array{"dense", "transposed", "sliced", "unit_strides"};
}

/// The promises of a call, beside its result, that a check tests.
struct Contract {
  bool compares_inputs = false;  ///< no input may have changed after a step
  bool attends_twice = false;    ///< on one plan, with the first result poisoned; the second counts
  Views views = Views::dense;
  bool padded = false;  ///< Python's append also gets rows whose slot is -1
  /// On the emulator. Code that splits its work by their number then goes round its loop.
  bool one_processor = false;
  /// On the emulator, the index of the configuration that autotuned Triton kernels take.
  int turn = 0;

  bool operator==(const Contract&) const = default;
};

/// How a kernel is run, as opposed to what it computes.
struct RunOptions {
  CacheOptions cache;
  KernelOptions kernel;
  int64_t chunk = 512;
  Contract contract;
};

/// Throws BadInput.
void validate(const RunOptions& options, const Spec& spec);

struct TimedOutput {
  Output output;
  double seconds = 0;
};

/// Owns a batched KV cache and runs steps on it with one kernel: reserve, append, attend, release.
class Executor final : public Cache {
 public:
  /// Sees a step after it has run, while its keys are all still in the cache.
  using Observer = std::function<void(StagedStep& step, const Output& output)>;

  Executor(const Kernel& kernel, const Layer& layer, const RunOptions& options,
           const Capacity& capacity);

  /// The results of the step's queries, in its order. After CacheFull or Unsupported the cache is
  /// as it was.
  Output run(std::span<const Work> step, const TokenSource& tokens, const Observer& observe = {});

  /// The same, where `launch` calls append, prepare and attend.
  Output run_with(std::span<const Work> step, const TokenSource& tokens,
                  const std::function<void(StagedStep&)>& launch, const Observer& observe);

  /// The same, and the seconds that append and attend took. The emulator has no times.
  TimedOutput run_timed(std::span<const Work> step, const TokenSource& tokens);

  /// For an observer: poisons each request's last new token, which only another append restores.
  void wipe_last_appended(std::span<const Work> step);

  /// Only the bookkeeping of a step, for a cache that `restore` gives its keys.
  void skip(std::span<const Work> step);
  /// Takes what storage().save() gave in an executor with the same arguments.
  void restore(const Memory& saved) { storage_.restore(saved); }

  /// How the first of these positions, which the cache has not dropped, differs from what append
  /// had to store, as in "key 3 of request 0 where the strides say: head 1, channel 0 holds 2, not
  /// 3". Empty if none does.
  std::string misplaced(const TokenSource& tokens, RequestId request,
                        std::span<const int64_t> positions) const;

  const Storage& storage() const { return storage_; }

 private:
  Executor(const Kernel& kernel, Layer layer, RunOptions options, const Capacity& capacity,
           Storage storage);

  void copy(std::span<const PageCopy> copies) override;
  void gather(RequestId request, int64_t first, std::span<const int64_t> path) override;
  void forget(RequestId request, int64_t begin, int64_t end) override;

  Problem describe(std::span<const Work> step, const TokenSource& tokens) const;
  std::vector<Slot> appended_slots(std::span<const Work> step) const;
  void wipe_dead_keys(std::span<const Work> step);
  std::vector<Slot> slots(RequestId request, int64_t begin, int64_t end) const;

  const Kernel& kernel_;
  Layer layer_;
  RunOptions options_;
  Storage storage_;
};

}  // namespace attnlab

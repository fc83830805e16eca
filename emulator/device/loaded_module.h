// A loaded PTX module, its kernels, and the launches that the card allows them.
#pragma once

#include "emulator/decode/compiler.h"
#include "emulator/device/configuration.h"

namespace attnlab::emulator {

struct KernelResources {
  uint32_t registers = 0;
  uint64_t stack_bytes = 0, shared_bytes = 0;
};

class Kernel {
 public:
  Kernel(const PlacedModule& module, const Function& function)
      : module_(module), function_(function) {}

  /// Decodes the kernel on first use. Throws CodeError.
  const Program& program();
  const std::vector<Variable>& parameters() const { return function_.parameters; }
  /// `from_ptxas` if it is set. PTX alone tells only the static shared memory.
  KernelResources resources();

  int max_threads();
  uint64_t max_dynamic_shared();
  /// Sets `max_dynamic_shared`, which at first keeps a block within 48 KiB. Throws Refusal.
  void opt_in_to_shared(const Card& card, int bytes);
  /// Throws Refusal, naming the limit that the shape breaks.
  void check_launch(const Card& card, const LaunchShape& shape);
  /// The launch's, or else the one that the code names.
  Dim3 cluster_for(const LaunchShape& shape) const;
  /// How many such blocks one of the card's processors can hold at once.
  int resident_blocks(const Card& card, int threads, uint64_t dynamic_shared);

  std::optional<KernelResources> from_ptxas;
  /// 8 is portable, and a kernel may opt in to 16.
  uint32_t max_cluster_blocks = 8;
  /// Of all its launches.
  Reach reach;

 private:
  int warps_with_registers();

  const PlacedModule& module_;
  const Function& function_;
  std::optional<Program> program_;
  std::optional<uint64_t> opted_in_shared_;
};

/// Its global and constant variables stay in `memory` until it is destroyed.
class LoadedModule {
 public:
  LoadedModule(std::string ptx, GlobalMemory& memory);
  LoadedModule(const LoadedModule&) = delete;
  LoadedModule& operator=(const LoadedModule&) = delete;
  ~LoadedModule();

  int architecture() const { return module_.syntax.architecture; }
  std::vector<std::string_view> kernel_names() const;
  /// Names are as in the PTX. A missing variable gives null; a missing kernel throws CodeError.
  Allocation* variable(std::string_view name) const;
  Kernel& kernel(std::string_view name);
  /// Of the kernels that have run.
  void add_coverage(Coverage& coverage);

 private:
  void initialize(const Variable& declared);

  std::string text_;
  PlacedModule module_;
  GlobalMemory& memory_;
  std::map<std::string_view, Kernel> kernels_;
};

}  // namespace attnlab::emulator

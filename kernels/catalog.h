// Every kernel by name: the reference, the tuned ones and a user's plugin.
#pragma once

#include "core/formats/file.h"
#include "core/run/kernel.h"

namespace attnlab {

class Catalog {
 public:
  /// Throws BadInput for a plugin that cannot be loaded, and Unsupported if its device is missing.
  explicit Catalog(const std::optional<Path>& plugin = std::nullopt);

  const std::vector<KernelInfo>& entries() const;

  /// Fills in what the choice leaves open; with no name it takes the plugin's first kernel or,
  /// without a plugin, the device's tuned one. Throws BadInput for an unknown name.
  KernelChoice complete(KernelChoice choice) const;

  /// Throws like complete, and Unsupported if the device is missing or the kernel does not run on
  /// it.
  const Kernel& open(const KernelChoice& choice);

 private:
  const KernelInfo* find(const std::string& name) const;
  /// Put off until a name or a listing needs it, because it loads a module and may build one.
  void list_cuda_kernels() const;
  void adopt(std::vector<std::unique_ptr<Kernel>> kernels);

  mutable std::vector<KernelInfo> entries_;
  mutable bool has_listed_cuda_ = false;
  std::map<std::pair<std::string, DeviceKind>, std::unique_ptr<Kernel>> opened_;
};

}  // namespace attnlab

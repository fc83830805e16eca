#pragma once

#include <map>
#include <string_view>

#include "emulator/machine/global_memory.h"
#include "emulator/machine/program.h"
#include "emulator/ptx/syntax.h"

namespace attnlab::emulator {

/// A PTX module with its variables in memory. Kernels are decoded when first asked for.
/// Throws CodeError. The text and the memory must outlive it.
class LoadedModule {
 public:
  LoadedModule(std::string_view text, GlobalMemory& memory);
  LoadedModule(const LoadedModule&) = delete;
  LoadedModule& operator=(const LoadedModule&) = delete;
  ~LoadedModule();

  const Module& syntax() const { return syntax_; }
  /// A global or constant variable, or null.
  Allocation* variable(std::string_view name) const;
  const Function& signature(std::string_view kernel) const;
  const Program& kernel(std::string_view name);

 private:
  void initialize(const Variable& declared);

  Module syntax_;
  GlobalMemory& memory_;
  std::map<std::string_view, Allocation*> variables_;
  std::map<std::string_view, Program> kernels_;
};

}  // namespace attnlab::emulator

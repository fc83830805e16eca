// The binaries, kernels and variables that the program's start-up code has announced.
#pragma once

#include <list>
#include <map>
#include <optional>
#include <string_view>

#include "emulator/decode/loaded_module.h"
#include "emulator/runtime/configuration.h"
#include "emulator/runtime/fat_binary.h"

namespace attnlab::emulator {

/// One object file's device code. It is chosen for the device, and read, when it is first used.
class Binary {
 public:
  Binary(const void* wrapper, const DeviceModel& device, GlobalMemory& memory)
      : wrapper_(wrapper), device_(device), memory_(memory) {}

  DeviceCode code();
  LoadedModule& module();
  Allocation& variable(std::string_view name);

 private:
  const void* wrapper_;
  const DeviceModel& device_;
  GlobalMemory& memory_;
  std::optional<DeviceCode> code_;
  std::optional<LoadedModule> module_;
};

struct Symbol {
  Binary* binary;
  std::string_view name;
};

class Kernel {
 public:
  explicit Kernel(Symbol symbol) : symbol_(symbol) {}

  const Symbol& symbol() const { return symbol_; }
  const Function& signature() const { return symbol_.binary->module().signature(symbol_.name); }
  const Program& program() const { return symbol_.binary->module().kernel(symbol_.name); }
  /// Without machine code to read them from, only the shared memory is known.
  const KernelResources& resources();

  /// Set by cudaFuncSetAttribute.
  std::optional<uint64_t> max_dynamic_shared;

 private:
  Symbol symbol_;
  std::optional<KernelResources> resources_;
};

/// Kernels and variables go by the addresses of their stand-ins on the host.
struct Registry {
  std::list<Binary> binaries;
  std::map<const void*, Kernel> kernels;
  std::map<const void*, Symbol> variables;

  Kernel& kernel(const void* stub);
  Allocation& variable(const void* shadow);
  void remove(const Binary* binary);
};

}  // namespace attnlab::emulator

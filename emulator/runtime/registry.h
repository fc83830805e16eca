// The binaries, kernels and variables that the program's start-up code has announced.
#pragma once

#include <list>
#include <map>

#include "emulator/device/device.h"
#include "emulator/runtime/fat_binary.h"

namespace attnlab::emulator {

/// One object file's device code. Its PTX is chosen and loaded on first use, since an object file
/// that is announced later may still change the card.
class Binary {
 public:
  Binary(const void* wrapper, Device& device) : wrapper_(wrapper), device_(device) {}

  const DeviceCode& code();
  Kernel& kernel(std::string_view name);
  Allocation& variable(std::string_view name);
  void add_coverage(Coverage& coverage) const {
    if (module_) module_->add_coverage(coverage);
  }

 private:
  LoadedModule& module();

  const void* wrapper_;
  Device& device_;
  std::optional<DeviceCode> code_;
  std::unique_ptr<LoadedModule> module_;
};

struct Symbol {
  Binary* binary;
  std::string_view name;

  Kernel& kernel() const { return binary->kernel(name); }
};

/// nvcc gives each kernel a stub on the host, and each variable a shadow. Their addresses are the
/// names by which a program asks for them.
struct Registry {
  std::list<Binary> binaries;
  std::map<const void*, Symbol> stubs, shadows;

  Symbol stub(const void* address) const;
  Allocation& variable(const void* shadow) const;
  void remove(const Binary* binary);
};

}  // namespace attnlab::emulator

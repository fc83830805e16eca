#include "emulator/decode/loaded_module.h"

#include <fmt/format.h>

#include <cstring>

#include "emulator/decode/compiler.h"

namespace attnlab::emulator {

LoadedModule::LoadedModule(std::string_view text, GlobalMemory& memory)
    : syntax_(parse_module(text)), memory_(memory) {
  for (const auto& [name, declared] : syntax_.variables) {
    if (declared.space == Space::shared) continue;
    const MemoryKind kind = declared.managed ? MemoryKind::managed : MemoryKind::device;
    variables_[name] = &memory.allocate(kind, declared.size);
  }
  for (const auto& [name, allocation] : variables_) initialize(syntax_.variables.at(name));
}

LoadedModule::~LoadedModule() {
  for (const auto& [name, allocation] : variables_) memory_.release(*allocation);
}

void LoadedModule::initialize(const Variable& declared) {
  Allocation& allocation = *variables_.at(declared.name);
  uint64_t address = allocation.address();
  allocation.fill(address, declared.size, 0);
  const uint32_t size = byte_size(declared.type);
  for (const Operand& element : declared.initializer) {
    // A function's address stays null: a call through it is refused when its kernel is decoded.
    const Allocation* target = variable(element.name);
    const uint64_t value =
        target != nullptr ? target->address() + element.offset : element.literal_bits(size == 8);
    std::memcpy(allocation.range(address, size), &value, size);
    address += size;
  }
}

Allocation* LoadedModule::variable(std::string_view name) const {
  const auto found = variables_.find(name);
  return found == variables_.end() ? nullptr : found->second;
}

const Function& LoadedModule::signature(std::string_view kernel) const {
  const auto found = syntax_.functions.find(kernel);
  if (found == syntax_.functions.end() || !found->second.is_kernel) {
    throw CodeError(fmt::format("the PTX has no kernel {}", demangle(kernel)));
  }
  return found->second;
}

const Program& LoadedModule::kernel(std::string_view name) {
  if (const auto found = kernels_.find(name); found != kernels_.end()) return found->second;
  const Function& function = signature(name);
  try {
    return kernels_.emplace(function.name, compile(*this, function)).first->second;
  } catch (const CodeError& error) {
    throw CodeError(fmt::format("cannot run {}: {}", demangle(name), error.what()));
  }
}

}  // namespace attnlab::emulator

#include "emulator/device/device.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>

namespace attnlab::emulator {
namespace {

/// One line of JSON. A name in PTX has no character that needs escaping.
void log_launch(const std::string& path, Kernel& kernel, const LaunchShape& shape,
                const attnlab_emulator_counters& before, const attnlab_emulator_counters& after) {
  std::ofstream log(path, std::ios::app);
  log << fmt::format(R"({{"kernel": "{}", "blocks": {}, "threads": {}, "shared_bytes": {}, )"
                     R"("instructions": {}, "sectors_read": {}, "mma_instructions": {}}})",
                     kernel.program().name, shape.grid.volume(), shape.block.volume(),
                     kernel.resources().shared_bytes + shape.dynamic_shared_bytes,
                     after.instructions - before.instructions,
                     after.sectors_read - before.sectors_read,
                     after.mma_instructions - before.mma_instructions)
      << '\n'
      << std::flush;
  if (!log) throw Refusal("cannot write the log of launches to " + path);
}

}  // namespace

Card Device::card() const {
  Card card = card_for(configuration_.architecture.value_or(80));
  card.processors = configuration_.processors.value_or(card.processors);
  return card;
}

void Device::expect_code_for(int architecture) {
  if (!configuration_.architecture && architecture == 90) configuration_.architecture = 90;
}

uint64_t Device::allocate(MemoryKind kind, uint64_t size) {
  require(kind < MemoryKind::registered, "the host's memory is mapped, not allocated");
  return memory_.allocate(kind, size).address();
}

void Device::map_host(void* start, uint64_t size) {
  const auto address = reinterpret_cast<uint64_t>(start);
  require(start != nullptr && !GlobalMemory::is_device_address(address) && !kind_at(address),
          "only ordinary host memory can be registered, and only once");
  memory_.register_host(address, size);
}

void Device::release(MemoryKind kind, uint64_t address) {
  const Allocation* found = memory_.find(address, 0);
  require(found != nullptr && found->address() == address &&
              kind == (found->kind() == MemoryKind::managed ? MemoryKind::device : found->kind()),
          "the pointer to free is not the start of a live allocation of that kind");
  memory_.release(*found);
}

std::optional<MemoryKind> Device::kind_at(uint64_t address) const {
  const Allocation* found = memory_.find(address, 1);
  return found == nullptr ? std::nullopt : std::optional(found->kind());
}

Allocation& Device::allocation_under(uint64_t address, uint64_t size) {
  if (Allocation* found = memory_.find(address, size)) return *found;
  throw Refusal(fmt::format("cannot copy or fill {} bytes at {}", size, memory_.explain(address)));
}

std::byte* Device::bytes(uint64_t address, uint64_t size) {
  return allocation_under(address, size).range(address, size);
}

void Device::fill(uint64_t address, uint64_t size, uint8_t value) {
  allocation_under(address, size).fill(address, size, value);
}

std::unique_ptr<LoadedModule> Device::load(std::string ptx) {
  auto module = std::make_unique<LoadedModule>(std::move(ptx), memory_);
  expect_code_for(module->architecture());
  if (module->architecture() > card().architecture) {
    throw CodeError(fmt::format("the PTX is for sm_{}, but the emulated card is an sm_{}",
                                module->architecture(), card().architecture));
  }
  return module;
}

void Device::launch(Kernel& kernel, const LaunchShape& shape,
                    std::span<const std::byte> arguments) {
  kernel.check_launch(card(), shape);
  replay(kernel, shape, arguments);
}

void Device::replay(Kernel& kernel, const LaunchShape& shape,
                    std::span<const std::byte> arguments) {
  const Program& program = kernel.program();
  if (arguments.size() != program.parameter_bytes()) {
    throw Refusal(fmt::format("{} takes {} bytes of arguments, not {}", short_name(program.name),
                              program.parameter_bytes(), arguments.size()));
  }
  const KernelResources used = kernel.resources();
  add_counters(counters_, {.registers = used.registers,
                           .spill_bytes = used.stack_bytes,
                           .shared_bytes = used.shared_bytes + shape.dynamic_shared_bytes});
  Launch launch{shape,   program,        configuration_.settings,
                memory_, used.registers, card().processors};
  launch.cluster = kernel.cluster_for(shape);
  launch.arguments.assign(arguments.begin(), arguments.end());
  const attnlab_emulator_counters before = counters_;
  run_grid(launch, counters_, kernel.reach);
  if (!configuration_.launch_log.empty())
    log_launch(configuration_.launch_log, kernel, shape, before, counters_);
}

}  // namespace attnlab::emulator

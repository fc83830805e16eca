#include "emulator/device/device.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

namespace attnlab::emulator {

void Device::expect_code_for(int architecture) {
  if (!configuration_.card && architecture == h100.architecture) configuration_.card = h100;
}

uint64_t Device::allocate(MemoryKind kind, uint64_t size) {
  require(kind != MemoryKind::registered, "registered memory is mapped, not allocated");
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
  return std::make_unique<LoadedModule>(std::move(ptx), memory_);
}

void Device::launch(Kernel& kernel, const LaunchShape& shape,
                    std::span<const std::byte> arguments) {
  kernel.check_launch(shape);
  replay(kernel, shape, arguments);
}

void Device::replay(Kernel& kernel, const LaunchShape& shape,
                    std::span<const std::byte> arguments) {
  const Program& program = kernel.program();
  if (arguments.size() != program.parameter_bytes()) {
    throw Refusal(fmt::format("{} takes {} bytes of arguments, not {}", demangle(program.name),
                              program.parameter_bytes(), arguments.size()));
  }
  const KernelResources used = kernel.resources();
  counters_.registers = std::max<uint64_t>(counters_.registers, used.registers);
  counters_.spill_bytes = std::max(counters_.spill_bytes, used.stack_bytes);
  counters_.shared_bytes =
      std::max(counters_.shared_bytes, used.shared_bytes + shape.dynamic_shared_bytes);
  Launch launch{shape, program, configuration_.settings, memory_, counters_, used.registers};
  launch.arguments.assign(arguments.begin(), arguments.end());
  run_grid(launch);
}

TensorMap encode_tensor_map(const TiledArray& array) {
  const size_t rank = array.extents.size();
  require(rank >= 1 && rank <= TensorMap::max_rank, "the rank must be from 1 to 5");
  require(array.box.size() == rank && array.strides.size() == rank - 1,
          "each axis needs a box extent, and each but the first a stride");
  require(array.address % 16 == 0, "the tensor must be aligned to 16 bytes");
  TensorMap map{.address = array.address, .strides = {array.element_bytes}, .rank = uint16_t(rank)};
  for (size_t axis = 0; axis < rank; ++axis) {
    require(array.extents[axis] - 1 < uint64_t{1} << 32, "an extent must be from 1 to 2^32");
    require(array.box[axis] - 1 < 256, "a box's extent must be from 1 to 256");
    map.extents[axis] = array.extents[axis];
    map.box[axis] = array.box[axis];
    if (axis == 0) continue;
    map.strides[axis] = array.strides[axis - 1];
    require(map.strides[axis] % 16 == 0 && map.strides[axis] < uint64_t{1} << 40,
            "a stride must be a multiple of 16 bytes, below 2^40");
  }
  const uint64_t row_bytes = array.box[0] * array.element_bytes, width = array.swizzle_bytes;
  require(row_bytes % 16 == 0, "a box's rows must be a multiple of 16 bytes");
  require(std::has_single_bit(width) && width >= 16 && width <= 128, "sm_90 has no such swizzle");
  if (width != 16) {
    require(row_bytes <= width, "a box's rows must not be wider than the swizzle");
    require_emulated(row_bytes == width, "boxes whose rows are narrower than the swizzle");
  }
  map.swizzle_bytes = width;
  return map;
}

}  // namespace attnlab::emulator

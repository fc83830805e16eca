#include "emulator/device/loaded_module.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "emulator/machine/shadow.h"

namespace attnlab::emulator {

const Program& Kernel::program() try {
  if (!program_) program_ = compile(module_, function_);
  return *program_;
} catch (const CodeError& error) {
  throw CodeError(fmt::format("cannot run {}: {}", short_name(function_.name), error.what()));
}

KernelResources Kernel::resources() {
  if (from_ptxas) return *from_ptxas;
  KernelResources known;
  for (const Extent& variable : program().shared_variables) known.shared_bytes += variable.size;
  return known;
}

/// Registers are granted to a warp in units of 256, from one of a processor's four quarters.
int Kernel::warps_with_registers() {
  const uint64_t per_warp = align_up(std::max(resources().registers, 1U) * warp_size, 256);
  return int(Card::registers_per_processor / 4 / per_warp * 4);
}

int Kernel::max_threads() {
  const std::optional<Dim3> bound =
      function_.required_threads ? function_.required_threads : function_.max_threads;
  return std::min({Card::threads_per_block, warps_with_registers() * warp_size,
                   bound ? int(bound->volume()) : Card::threads_per_block});
}

uint64_t Kernel::max_dynamic_shared() {
  constexpr uint64_t most = Card::shared_without_opt_in;
  return opted_in_shared_.value_or(most - std::min(resources().shared_bytes, most));
}

void Kernel::opt_in_to_shared(const Card& card, int bytes) {
  const int limit = card.shared_with_opt_in() - int(resources().shared_bytes);
  if (bytes < 0 || bytes > limit) {
    throw Refusal(fmt::format("{} can have up to {} bytes of dynamic shared memory, not {}",
                              short_name(function_.name), limit, bytes));
  }
  opted_in_shared_ = bytes;
}

Dim3 Kernel::cluster_for(const LaunchShape& shape) const {
  return shape.cluster == Dim3{} ? function_.required_cluster.value_or(Dim3{}) : shape.cluster;
}

void Kernel::check_launch(const Card& card, const LaunchShape& shape) {
  const Dim3 grid = shape.grid, block = shape.block;
  const auto refuse = [&](Refusal::Cause cause, const std::string& reason) {
    throw Refusal(
        fmt::format("cannot launch {} with grid {} and block {}: {}", short_name(function_.name),
                    to_string(grid), to_string(block), reason),
        cause);
  };
  const auto fits = [](Dim3 extent, Dim3 limit) {
    return extent.x <= limit.x && extent.y <= limit.y && extent.z <= limit.z &&
           extent.volume() != 0;
  };
  if (!fits(grid, Card::max_grid))
    refuse(Refusal::bad_shape, "a grid is from (1,1,1) to " + to_string(Card::max_grid));
  if (!fits(block, Card::max_block) || block.volume() > Card::threads_per_block)
    refuse(Refusal::bad_shape, "a block has 1 to 1024 threads, and at most 64 along z");
  if (block.volume() > uint64_t(warps_with_registers()) * warp_size) {
    refuse(Refusal::too_many_registers,
           fmt::format("too many threads at {} registers each", resources().registers));
  }
  if (block.volume() > uint64_t(max_threads()) ||
      function_.required_threads.value_or(block) != block) {
    refuse(Refusal::bad_value, fmt::format("its launch bounds say {} threads", max_threads()));
  }
  const Dim3 cluster = cluster_for(shape);
  const uint32_t most = card.has_clusters() ? max_cluster_blocks : 1;
  if (!fits(cluster, {most, most, most}) || cluster.volume() > most || grid.x % cluster.x != 0 ||
      grid.y % cluster.y != 0 || grid.z % cluster.z != 0 ||
      function_.required_cluster.value_or(cluster) != cluster) {
    refuse(Refusal::bad_cluster,
           fmt::format("the cluster {} must divide the grid, match any that the code names, and "
                       "have at most {} blocks on sm_{}",
                       to_string(cluster), most, card.architecture));
  }
  require_emulated(cluster.volume() * shape.warps_per_block() * warp_size <= Event::thread_limit,
                   "clusters of more than 4096 threads");
  if (resources().shared_bytes > uint64_t(card.shared_with_opt_in())) {
    refuse(Refusal::bad_value,
           fmt::format("it has {} bytes of static shared memory", resources().shared_bytes));
  }
  if (shape.dynamic_shared_bytes > max_dynamic_shared()) {
    refuse(Refusal::bad_value, fmt::format("{} bytes of dynamic shared memory are over its limit "
                                           "of {}, which cudaFuncSetAttribute raises",
                                           shape.dynamic_shared_bytes, max_dynamic_shared()));
  }
}

int Kernel::resident_blocks(const Card& card, int threads, uint64_t dynamic_shared) {
  require(threads > 0, "the block size must be positive");
  if (threads > max_threads() || dynamic_shared > max_dynamic_shared()) return 0;
  const int warps = (threads + warp_size - 1) / warp_size;
  const uint64_t shared =
      align_up(resources().shared_bytes + dynamic_shared + card.reserved_shared(), 128);
  return std::min({card.blocks_per_processor, card.threads_per_processor / warp_size / warps,
                   warps_with_registers() / warps,
                   int(card.shared_per_processor / std::max<uint64_t>(shared, 1))});
}

LoadedModule::LoadedModule(std::string ptx, GlobalMemory& memory)
    : text_(std::move(ptx)), module_{parse_module(text_)}, memory_(memory) {
  for (const auto& [name, declared] : module_.syntax.variables) {
    if (declared.space == Space::shared) continue;
    const MemoryKind kind = declared.managed ? MemoryKind::managed : MemoryKind::device;
    module_.allocations[name] = &memory.allocate(kind, declared.size);
  }
  for (const auto& [name, allocation] : module_.allocations)
    initialize(module_.syntax.variables.at(name));
}

LoadedModule::~LoadedModule() {
  for (const auto& [name, allocation] : module_.allocations) memory_.release(*allocation);
}

void LoadedModule::initialize(const Variable& declared) {
  Allocation& allocation = *module_.allocations.at(declared.name);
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
  const auto found = module_.allocations.find(name);
  return found == module_.allocations.end() ? nullptr : found->second;
}

std::vector<std::string_view> LoadedModule::kernel_names() const {
  std::vector<std::string_view> names;
  for (const auto& [name, function] : module_.syntax.functions) {
    if (function.is_kernel) names.push_back(name);
  }
  return names;
}

void LoadedModule::add_coverage(Coverage& coverage) {
  for (auto& [name, kernel] : kernels_) {
    if (!kernel.reach.empty()) kernel.reach.add_to(coverage, kernel.program());
  }
}

Kernel& LoadedModule::kernel(std::string_view name) {
  const auto found = module_.syntax.functions.find(name);
  if (found == module_.syntax.functions.end() || !found->second.is_kernel)
    throw CodeError("the PTX has no kernel " + short_name(name));
  return kernels_.try_emplace(found->first, module_, found->second).first->second;
}

}  // namespace attnlab::emulator

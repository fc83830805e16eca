#include "kernels/catalog.h"

#include <algorithm>

#include "core/support/option.h"
#include "kernels/registry.h"

namespace attnlab {

Catalog::Catalog(const std::optional<Path>& plugin) {
  auto built_in = make_kernels(DeviceKind::cpu);
  built_in.insert(built_in.begin(), make_reference_kernel());
  for (const auto& kernel : built_in) entries_.push_back(kernel->info());
  adopt(std::move(built_in));
  if (!plugin) return;

  auto own = make_plugin_kernels(*plugin);
  for (const auto& kernel : own) {
    const std::string name = kernel->info().name;
    if (name.starts_with("cuda")) list_cuda_kernels();
    if (std::ranges::count(entries_, name, &KernelInfo::name) > 0) {
      throw BadInput("{}: the kernel name '{}' is taken", plugin->string(), name);
    }
    entries_.push_back(kernel->info());
  }
  adopt(std::move(own));
}

const std::vector<KernelInfo>& Catalog::entries() const {
  list_cuda_kernels();
  return entries_;
}

KernelChoice Catalog::complete(KernelChoice choice) const {
  if (choice.name.empty()) {
    const auto own = std::ranges::find(entries_, Origin::user, &KernelInfo::origin);
    const bool on_cpu = choice.device.value_or(DeviceKind::cpu) == DeviceKind::cpu;
    choice.name = own != entries_.end() ? own->name : on_cpu ? "cpu" : "cuda";
  }
  const KernelInfo* entry = find(choice.name);
  // Without the modules no CUDA kernel is listed. Opening their device will say why.
  const bool left_out = choice.name.starts_with("cuda") && find("cuda") == nullptr;
  if (entry == nullptr && !left_out) throw unknown_name("kernel", choice.name, names_of(entries_));
  if (!choice.device) choice.device = entry != nullptr ? entry->devices.front() : DeviceKind::gpu;
  return choice;
}

const Kernel& Catalog::open(const KernelChoice& choice) {
  const auto [name, device] = complete(choice);
  const std::pair key{name, device.value_or(DeviceKind::cpu)};
  const bool is_built_in = find(name) == nullptr || find(name)->origin == Origin::attnlab;
  if (is_built_in && !opened_.contains(key)) adopt(make_kernels(key.second));
  if (!opened_.contains(key)) throw Unsupported("{} does not run on the {}", name, to_text(device));
  return *opened_.at(key);
}

const KernelInfo* Catalog::find(const std::string& name) const {
  if (std::ranges::count(entries_, name, &KernelInfo::name) == 0) list_cuda_kernels();
  const auto found = std::ranges::find(entries_, name, &KernelInfo::name);
  return found == entries_.end() ? nullptr : &*found;
}

void Catalog::list_cuda_kernels() const {
  if (has_listed_cuda_) return;
  for (const KernelInfo& info : describe_cuda_kernels()) {
    entries_.insert(std::ranges::find(entries_, Origin::user, &KernelInfo::origin), info);
  }
  has_listed_cuda_ = true;
}

void Catalog::adopt(std::vector<std::unique_ptr<Kernel>> kernels) {
  for (auto& kernel : kernels) {
    const std::pair key{kernel->info().name, kernel->device().info().kind};
    opened_.try_emplace(key, std::move(kernel));
  }
}

}  // namespace attnlab

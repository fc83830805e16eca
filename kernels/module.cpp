#include "kernels/module.h"

#include <dlfcn.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/support/error.h"
#include "core/support/text.h"

namespace attnlab {
namespace {

// Where the structs ended in the first release. Every plugin has at least these fields.
constexpr size_t least_plugin_size = offsetof(attnlab_plugin, device) + sizeof(void*);
constexpr size_t least_kernel_size = offsetof(attnlab_kernel, merge) + sizeof(void*);

/// The fields that both the plugin's header and today's have. The rest are zero.
template <class Struct>
Struct copy_shared_fields(const Struct* theirs, const char* name, size_t least_size) {
  if (theirs->size < least_size) {
    throw BadInput("{0}.size is {1}, but must be sizeof({0}), which is at least {2}", name,
                   theirs->size, least_size);
  }
  Struct ours{};
  const size_t whole_words = theirs->size / alignof(Struct) * alignof(Struct);
  std::memcpy(&ours, theirs, std::min(whole_words, sizeof ours));
  return ours;
}

Module read_module(const attnlab_plugin* entry) {
  if (entry == nullptr) throw BadInput("attnlab_plugin_entry returned NULL");
  Module module{copy_shared_fields(entry, "attnlab_plugin", least_plugin_size)};
  const attnlab_plugin& plugin = module.plugin;
  if (plugin.abi_version != ATTNLAB_ABI_VERSION) {
    throw BadInput("it has plugin version {}, but this attnlab reads version {}",
                   plugin.abi_version, ATTNLAB_ABI_VERSION);
  }
  if (const auto memory = std::bit_cast<uint32_t>(plugin.memory); memory > ATTNLAB_CUDA_MEMORY) {
    throw BadInput("memory is {}, expected ATTNLAB_HOST_MEMORY or ATTNLAB_CUDA_MEMORY", memory);
  }
  if (plugin.kernels == nullptr || *plugin.kernels == nullptr)
    throw BadInput("it lists no kernels");
  for (const auto* listed = plugin.kernels; *listed != nullptr; ++listed) {
    const attnlab_kernel kernel = copy_shared_fields(*listed, "attnlab_kernel", least_kernel_size);
    if (kernel.name == nullptr || kernel.attend == nullptr) {
      throw BadInput("every kernel must set name and attend");
    }
    module.kernels.push_back(kernel);
  }
  return module;
}

}  // namespace

Module load_module(const Path& path) {
  // An absolute path keeps dlopen from searching the system's folders for a bare name.
  void* library = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw BadInput("cannot load {}", dlerror());
  const auto entry =
      reinterpret_cast<decltype(&attnlab_plugin_entry)>(dlsym(library, "attnlab_plugin_entry"));
  if (entry == nullptr) throw BadInput("{} does not export attnlab_plugin_entry", path.string());

  Module module = within(path.string(), [&] { return read_module(entry()); });
  module.emulated = dlsym(library, "attnlab_emulator_take_counters") != nullptr;
  return module;
}

void require_ok(attnlab_status status, const attnlab_message& message) {
  if (status == ATTNLAB_OK) return;
  const std::string reason =
      message.text[0] == '\0' ? "no reason was given" : text_in(message.text);
  if (status == ATTNLAB_UNSUPPORTED) throw Unsupported("{}", reason);
  throw KernelFailure("{}", reason);
}

}  // namespace attnlab

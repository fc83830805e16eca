#include "kernels/module.h"

#include <dlfcn.h>

#include "core/support/error.h"

namespace attnlab {

Module load_module(const Path& path) {
  // An absolute path keeps dlopen from searching the system's folders for a bare name.
  void* library = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw BadInput("cannot load {}", dlerror());
  const auto entry =
      reinterpret_cast<decltype(&attnlab_plugin_entry)>(dlsym(library, "attnlab_plugin_entry"));
  if (entry == nullptr) throw BadInput("{} does not export attnlab_plugin_entry", path.string());

  const attnlab_plugin* plugin = entry();
  if (plugin == nullptr || plugin->size < sizeof(attnlab_plugin)) {
    throw BadInput("{}: attnlab_plugin_entry must return a plugin whose size is set",
                   path.string());
  }
  if (plugin->abi_version != ATTNLAB_ABI_VERSION) {
    throw BadInput("{} has plugin version {}, but this attnlab reads version {}", path.string(),
                   plugin->abi_version, ATTNLAB_ABI_VERSION);
  }
  if (plugin->kernels == nullptr || *plugin->kernels == nullptr) {
    throw BadInput("{} lists no kernels", path.string());
  }
  for (const auto* kernel = plugin->kernels; *kernel != nullptr; ++kernel) {
    if ((*kernel)->size < sizeof(attnlab_kernel) || (*kernel)->name == nullptr ||
        (*kernel)->attend == nullptr) {
      throw BadInput("{}: every kernel must set size, name and attend", path.string());
    }
  }
  return {plugin, dlsym(library, "attnlab_emulator_take_counters") != nullptr};
}

void require_ok(attnlab_status status, const attnlab_message& message) {
  if (status == ATTNLAB_OK) return;
  const std::string reason =
      message.text[0] == '\0' ? "no reason was given" : text_in(message.text);
  if (status == ATTNLAB_UNSUPPORTED) throw Unsupported("{}", reason);
  throw KernelFailure("{}", reason);
}

}  // namespace attnlab

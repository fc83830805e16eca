// Kernels that let a C++ exception out through the plugin interface.
#include <attnlab/plugin.h>

#include <array>
#include <new>
#include <stdexcept>

namespace {

template <auto make_exception>
constexpr attnlab_kernel kernel_that_throws(const char* name) {
  return {.size = sizeof(attnlab_kernel),
          .name = name,
          .dtypes = ATTNLAB_F32,
          .attend = [](auto*, auto*, auto*, auto*) -> attnlab_status { throw make_exception(); }};
}

constexpr auto no_memory = kernel_that_throws<[] { return std::bad_alloc(); }>("no-memory");
constexpr auto bad_length =
    kernel_that_throws<[] { return std::bad_array_new_length(); }>("bad-length");
constexpr auto bad_index =
    kernel_that_throws<[] { return std::out_of_range("index 7"); }>("bad-index");

}  // namespace

const attnlab_plugin* attnlab_plugin_entry() {
  static const std::array<const attnlab_kernel*, 4> kernels{&no_memory, &bad_length, &bad_index,
                                                            nullptr};
  static const attnlab_plugin plugin{
      .size = sizeof plugin, .abi_version = ATTNLAB_ABI_VERSION, .kernels = kernels.data()};
  return &plugin;
}

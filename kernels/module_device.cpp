#include "kernels/module.h"

#include <algorithm>

#include "core/support/host.h"
#include "core/support/text.h"

namespace attnlab {

ModuleDevice::ModuleDevice(DeviceKind kind, const attnlab_device& device) : device_(device) {
  attnlab_device_info opened{};
  call_module(device_.open, &opened);
  info_ = {kind, text_in(opened.hardware), text_in(opened.toolchain)};
  stream_ = opened.stream;
}

int64_t ModuleDevice::free_bytes() const {
  uint64_t reported = 0;
  call_module(device_.free_bytes, &reported);
  const auto bytes = static_cast<int64_t>(reported);
  return info_.kind == DeviceKind::emulator ? std::min(bytes, available_memory_bytes()) : bytes;
}

Memory ModuleDevice::allocate(int64_t bytes) try {
  void* memory = nullptr;
  call_module(device_.allocate, bytes, &memory);
  return {static_cast<std::byte*>(memory), device_.release};
} catch (const KernelFailure& error) {
  throw Unsupported("cannot allocate {} on the device: {}", format_bytes(bytes), error.what());
}

void ModuleDevice::copy(void* to, const void* from, int64_t bytes) {
  if (bytes > 0) call_module(device_.copy, to, from, bytes);
}

void ModuleDevice::fill(void* to, std::uint8_t value, int64_t bytes) {
  if (bytes > 0) call_module(device_.fill, to, value, bytes);
}

void ModuleDevice::synchronize() { call_module(device_.synchronize); }

double ModuleDevice::time(const std::function<void()>& work) {
  double seconds = 0;
  call_module(hardware().start_timer);
  work();
  call_module(hardware().stop_timer, &seconds);
  return seconds;
}

void ModuleDevice::evict_caches() { call_module(hardware().evict_caches); }

std::optional<Counters> ModuleDevice::take_counters() {
  if (device_.take_counters == nullptr) return std::nullopt;
  Counters taken{.size = sizeof taken};
  device_.take_counters(&taken);
  return taken;
}

std::optional<CodeCoverage> ModuleDevice::coverage() {
  if (device_.read_coverage == nullptr) return std::nullopt;
  CodeCoverage coverage;
  const auto add_line = [](void* into, const char* path, std::uint32_t line, int reached) {
    static_cast<CodeCoverage*>(into)->add_line(path, line, reached != 0);
  };
  device_.read_coverage(&coverage.counts, add_line, &coverage);
  return coverage;
}

void ModuleDevice::use_one_processor(bool one) {
  if (device_.set_multiprocessors != nullptr) device_.set_multiprocessors(one ? 1 : 0);
}

std::function<void()> ModuleDevice::capture(const std::function<void()>& queue) const {
  const auto end_capture = [&] {
    void* graph = nullptr;
    call_module(device_.end_capture, &graph);
    return std::shared_ptr<void>(graph, device_.release_graph);
  };
  call_module(device_.begin_capture);
  try {
    queue();
  } catch (...) {
    end_capture();
    throw;
  }
  return
      [launch = device_.launch_graph, graph = end_capture()] { call_module(launch, graph.get()); };
}

double ModuleDevice::measure_flops(DType dtype) const {
  double per_second = 0;
  call_module(hardware().measure_flops, to_abi(dtype), &per_second);
  return per_second;
}

double ModuleDevice::measure_bandwidth() const {
  double per_second = 0;
  call_module(hardware().measure_bandwidth, &per_second);
  return per_second;
}

const attnlab_device& ModuleDevice::hardware() const {
  if (info_.kind == DeviceKind::emulator) throw Unsupported("the emulator measures no time");
  return device_;
}

}  // namespace attnlab

// Runs a few lines of PTX on an emulated device.
#pragma once

#include <fmt/format.h>

#include <cstring>
#include <sstream>
#include <string>
#include <vector>

#include "emulator/device/device.h"

namespace attnlab::emulator {

/// `body` becomes the kernel `test`, whose lines are those of test.cu, from 1. It finds the
/// thread's index in %t, `data` at %data, and the thread's own word of that at %mine and, in the
/// 1024 bytes of `tile`, at %slot. It may use %p0-7, %h0-7, %r0-31 and %d0-7.
struct PtxKernel {
  std::string body;
  uint32_t threads = warp_size;
  std::vector<uint32_t> data = std::vector<uint32_t>(threads);
  std::string declarations;
  uint32_t blocks = 1;
  uint32_t cluster = 1;
  /// Per thread, as if ptxas had chosen the number.
  uint32_t registers = 0;
  Settings settings;
  /// Of the latest run.
  attnlab_emulator_counters counters{};
  Coverage coverage;

  std::string text() const {
    std::string numbered;
    std::istringstream lines(body);
    int number = 0;
    for (std::string line; std::getline(lines, line);) {
      numbered += fmt::format(".loc 1 {} 0\n{}\n", ++number, line);
    }
    return fmt::format(R"(.version 8.0 .target sm_90 .address_size 64 .file 1 "/src/test.cu" {}
      .visible .entry test(.param .u64 pointer) {{
        .reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %r<32>, %t, %slot;
        .reg .b64 %d<8>, %data, %mine; .shared .align 16 .b8 tile[1024];
        mov.u32 %t, %tid.x; ld.param.u64 %data, [pointer];
        mad.wide.u32 %mine, %t, 4, %data; mov.u32 %slot, tile; mad.lo.u32 %slot, %t, 4, %slot;
        {}
      }})",
                       declarations, numbered);
  }

  /// Returns `data` as the kernel leaves it.
  std::vector<uint32_t> run() {
    Device device({.settings = settings});
    const auto module = device.load(text());
    Kernel& kernel = module->kernel("test");
    if (registers != 0) kernel.from_ptxas = KernelResources{.registers = registers};
    const size_t size = data.size() * sizeof(uint32_t);
    const uint64_t address = device.allocate(MemoryKind::device, size);
    std::memcpy(device.bytes(address, size), data.data(), size);
    const auto keep_results = [&] {
      counters = device.take_counters();
      coverage = {};
      module->add_coverage(coverage);
      std::memcpy(data.data(), device.bytes(address, size), size);
    };
    try {
      device.launch(kernel, {.grid = {blocks}, .block = {threads}, .cluster = {cluster}},
                    std::as_bytes(std::span(&address, 1)));
    } catch (const Fault&) {
      keep_results();
      throw;
    }
    keep_results();
    return data;
  }

  /// The texts of all its faults. It leaves `data` as it was.
  std::vector<std::string> faults() const {
    std::vector<std::string> texts;
    try {
      PtxKernel(*this).run();
    } catch (const Fault& fault) {
      for (const FaultReport& each : fault.reports()) texts.push_back(to_string(each));
    }
    return texts;
  }

  /// The fault or refusal, or nothing.
  std::string report() {
    try {
      run();
      return "";
    } catch (const std::runtime_error& error) {
      return error.what();
    }
  }
};

/// What each thread has in %r0 after `body`.
inline std::vector<uint32_t> r0_after(const std::string& body, uint32_t threads = warp_size) {
  return PtxKernel{.body = body + "\nst.global.u32 [%mine], %r0;", .threads = threads}.run();
}

template <class Value>
std::vector<uint32_t> per_thread(Value value, uint32_t threads = warp_size) {
  std::vector<uint32_t> values(threads);
  for (uint32_t thread = 0; thread < threads; ++thread) values[thread] = value(thread);
  return values;
}

using Rows = std::vector<PerLane<uint32_t>>;

/// Loads `rows` into %r0, %r1 and so on, runs `body` in one warp, and reads the same registers
/// back.
inline Rows rows_after(const std::string& body, Rows rows) {
  std::string loads, stores;
  for (size_t row = 0; row < rows.size(); ++row) {
    loads += fmt::format("ld.global.u32 %r{}, [%mine+{}];", row, row * sizeof rows[0]);
    stores += fmt::format("st.global.u32 [%mine+{1}], %r{0};", row, row * sizeof rows[0]);
  }
  PtxKernel kernel{.body = loads + body + stores, .data = {}};
  for (const auto& row : rows) kernel.data.insert(kernel.data.end(), row.begin(), row.end());
  std::memcpy(rows.data(), kernel.run().data(), rows.size() * sizeof rows[0]);
  return rows;
}

}  // namespace attnlab::emulator

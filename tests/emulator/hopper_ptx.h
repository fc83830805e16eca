// Pieces of PTX that the tests of Hopper's instructions share.
#pragma once

#include "emulator/machine/tensor_map.h"
#include "tests/emulator/ptx_kernel.h"

namespace attnlab::emulator {

/// One line. It declares 16 KiB at `stage` and the mbarrier `full`, and sets %p7 in thread 0.
inline std::string with_mbarrier(int arrivals = 1) {
  return fmt::format(
      ".shared .align 1024 .b8 stage[16384]; .shared .align 8 .b64 full; setp.eq.u32 %p7, %t, 0;"
      "@%p7 mbarrier.init.shared.b64 [full], {}; bar.sync 0;",
      arrivals);
}

inline std::string expect_bytes(size_t bytes) {
  return fmt::format("@%p7 mbarrier.arrive.expect_tx.shared.b64 _, [full], {};", bytes);
}

inline std::string await_phase(int parity) {
  return fmt::format(
      "{{ again: mbarrier.try_wait.parity.shared.b64 %p6, [full], {}; @!%p6 bra again; }}", parity);
}

/// From %data to the same offset of `stage`.
inline std::string load_range(size_t bytes, int offset = 0) {
  return fmt::format(
      "@%p7 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [stage+{1}], [%data+{1}], {0}, [full];",
      bytes, offset);
}

/// Loads a box of the 2D tensor `words` to `stage`, and returns as many words from there.
struct BoxLoad {
  TensorMap map;
  std::vector<uint32_t> words;
  int x = 0, y = 0;
  int stage_offset = 0;

  uint32_t box_words() const { return map.box[0] * map.box[1]; }

  /// Its data are the result, from 0, the map, at 4096, and the tensor, at 4224.
  PtxKernel kernel() const {
    PtxKernel load{
        .body = with_mbarrier() + expect_bytes(4 * box_words()) +
                fmt::format(
                    "add.u64 %d0, %data, 4096; add.u64 %d1, %d0, 128; st.global.u64 [%d0+{}], %d1;"
                    "@%p7 cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::"
                    "bytes [stage+{}], [%d0, {{{}, {}}}], [full]; {}"
                    "mov.u32 %r0, stage; mad.lo.u32 %r0, %t, 4, %r0; ld.shared.u32 %r0, [%r0];"
                    "st.global.u32 [%mine], %r0;",
                    offsetof(TensorMap, address), stage_offset, x, y, await_phase(0)),
        .threads = box_words(),
        .data = std::vector<uint32_t>(4224 / 4)};
    std::memcpy(&load.data[4096 / 4], &map, sizeof map);
    load.data.insert(load.data.end(), words.begin(), words.end());
    return load;
  }

  std::vector<uint32_t> run() const {
    std::vector<uint32_t> data = kernel().run();
    data.resize(box_words());
    return data;
  }
};

/// `prefix`0, `prefix`1 and so on, in braces.
inline std::string numbered_registers(const std::string& prefix, int count) {
  std::string list = "{" + prefix + "0";
  for (int index = 1; index < count; ++index) list += fmt::format(", {}{}", prefix, index);
  return list + "}";
}

}  // namespace attnlab::emulator

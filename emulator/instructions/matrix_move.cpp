// `ldmatrix`, `stmatrix` and `movmatrix`, on 8x8 matrices of 16-bit elements. A matrix in registers
// is its rows laid end to end over the lanes, two elements to each: byte for byte, one register.
#include <cstring>

#include "emulator/instructions/family.h"
#include "emulator/instructions/fragments.h"
#include "emulator/machine/access.h"

namespace attnlab::emulator {
namespace {

constexpr int matrix_rows = 8, matrix_row_bytes = 16;

struct MatrixTransfer {
  Access access;
  bool transposes;
  std::vector<Register> matrices;

  /// Lane `8 * m + r` gives the address of row `r` of matrix `m`.
  LaneMask addressing_lanes() const {
    return all_lanes >> (warp_size - matrix_rows * matrices.size());
  }
};

void take_matrix_shape(Decoder& decoder) {
  decoder.take_all({"sync", "aligned", "m8n8"});
  decoder.take_type({Type::b16});
}

MatrixTransfer take_matrix_transfer(Decoder& decoder, bool stores) {
  take_matrix_shape(decoder);
  const size_t count = 1 << decoder.take_one({"x1", "x2", "x4"});
  const MemoryOperand memory = decoder.memory(stores ? 0 : 1, decoder.take_space());
  return {.access = {.space = memory.space,
                     .address = memory.address,
                     .size = matrix_row_bytes,
                     .reads = !stores,
                     .writes = stores,
                     .manner = Manner::collective},
          .transposes = decoder.take("trans"),
          .matrices = stores ? decoder.sources(1, Type::b32, count)
                             : decoder.destinations(0, Type::b32, count)};
}

Execute decode_load_matrix(Decoder& decoder) {
  return [transfer = take_matrix_transfer(decoder, false)](Warp& warp) {
    if (!warp.meet_whole_warp()) return;
    Locations rows(warp, transfer.access, transfer.addressing_lanes());
    int lane = 0;
    for (const Register place : transfer.matrices) {
      uint32_t* matrix = warp.row(place);
      for (int row = 0; row < matrix_rows; ++row)
        std::memcpy(matrix + 4 * row, rows.read(lane++), matrix_row_bytes);
      if (transfer.transposes) transpose_matrix(matrix);
    }
  };
}

Execute decode_store_matrix(Decoder& decoder) {
  return [transfer = take_matrix_transfer(decoder, true)](Warp& warp) {
    if (!warp.meet_whole_warp()) return;
    Locations rows(warp, transfer.access, transfer.addressing_lanes());
    std::array<PerLane<uint32_t>, 4> matrices;
    for (size_t index = 0; index < transfer.matrices.size(); ++index) {
      std::memcpy(&matrices[index], warp.row(transfer.matrices[index]), sizeof matrices[index]);
      if (transfer.transposes) transpose_matrix(matrices[index].data());
    }
    rows.write_lanes(transfer.addressing_lanes(), &matrices);
  };
}

Execute decode_move_matrix(Decoder& decoder) {
  take_matrix_shape(decoder);
  decoder.take_one({"trans"});
  const Register from = decoder.source(1, Type::b32), to = decoder.destination(0, Type::b32);
  return [=](Warp& warp) {
    if (!warp.meet_whole_warp()) return;
    std::memmove(warp.row(to), warp.row(from), sizeof(PerLane<uint32_t>));
    transpose_matrix(warp.row(to));
  };
}

}  // namespace

Family matrix_move_family() {
  return {
      {"ldmatrix", decode_load_matrix},
      {"stmatrix", decode_store_matrix},
      {"movmatrix", decode_move_matrix},
  };
}

}  // namespace attnlab::emulator

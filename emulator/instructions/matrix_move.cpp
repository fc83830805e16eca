// `ldmatrix`, `stmatrix` and `movmatrix`, on 8x8 matrices of 16-bit elements. A matrix in registers
// is its rows laid end to end over the lanes, two elements to each: byte for byte, one register.
#include <cstring>

#include "emulator/instructions/family.h"
#include "emulator/machine/access.h"

namespace attnlab::emulator {
namespace {

constexpr int matrix_rows = 8, matrix_row_bytes = 16;

void transpose_matrix(uint32_t* matrix) {
  using Line = uint16_t __attribute__((vector_size(matrix_row_bytes)));
  Line lines[matrix_rows];
  std::memcpy(lines, matrix, sizeof lines);
  // Three perfect shuffles of 64 elements swap the three bits of the row with those of the column.
#pragma GCC unroll 3
  for (int round = 0; round < 3; ++round) {
    Line mixed[matrix_rows];
#pragma GCC unroll 4
    for (int row = 0; row < 4; ++row) {
      mixed[2 * row] =
          __builtin_shufflevector(lines[row], lines[row + 4], 0, 8, 1, 9, 2, 10, 3, 11);
      mixed[2 * row + 1] =
          __builtin_shufflevector(lines[row], lines[row + 4], 4, 12, 5, 13, 6, 14, 7, 15);
    }
    std::memcpy(lines, mixed, sizeof lines);
  }
  std::memcpy(matrix, lines, sizeof lines);
}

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
    int lane = 0;
    for (const Register place : transfer.matrices) {
      PerLane<uint32_t> matrix;
      std::memcpy(matrix.data(), warp.row(place), sizeof matrix);
      if (transfer.transposes) transpose_matrix(matrix.data());
      for (int row = 0; row < matrix_rows; ++row) rows.write(lane++, &matrix[4 * row]);
    }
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

// Streams a task's tiles from their pages into shared memory. The whole block makes every call, and
// asks for the keys and then the values of each tile in turn. Copies that it has started before are
// awaited together with the first tile.
#pragma once

#include "kernels/cuda/tiled/key_table.cuh"
#include "kernels/cuda/tiled/packed_tile.cuh"

namespace attnlab::cuda {

/// K0 V0 K1 V1 ... go round a ring of buffers. Each call waits for its own, and starts the next
/// copy into the one that was used last. So all the others are in flight while one is in use.
template <class Block>
class DirectPipeline {
  using Tile = typename Block::KeyTile;
  static constexpr unsigned sides = Block::sides, buffers = Block::buffers;

 public:
  using Buffers = Tile[buffers];
  using Table = KeyTable<Block, Block::latent ? buffers - 1 : buffers / 2>;

  __device__ DirectPipeline(const TiledArguments& arguments, const Assignment<Block::rows>& work,
                            Table& table, Buffers& ring)
      : arguments_(arguments), work_(work), table_(table), ring_(ring) {
    table.start(arguments, work);
#pragma unroll
    for (unsigned step = 0; step < buffers - 1; ++step) start(0, step);
  }

  __device__ Tile& keys(unsigned tile) {
    table_.advance(arguments_, work_, tile);
    return next(tile, 0);
  }

  __device__ Tile& values(unsigned tile) { return Block::latent ? buffer(tile, 0) : next(tile, 1); }

 private:
  /// That which comes `step` after the K of `tile`.
  __device__ Tile& buffer(unsigned tile, unsigned step) {
    return ring_[(tile * sides + step) % buffers];
  }

  __device__ Tile& next(unsigned tile, unsigned side) {
    await_copies<buffers - 2>();
    start(tile, side + buffers - 1);
    return buffer(tile, side);
  }

  __device__ void start(unsigned from_tile, unsigned step) {
    const unsigned tile = from_tile + step / sides, side = step % sides;
    if (tile < work_.task.walk.tiles()) {
      const auto& rows = table_.rows(side, tile);
      const unsigned chunks =
          Tile::row_chunks * (side == 0 ? Block::dim : Block::v_dim) / Block::dim;
      buffer(from_tile, step).template start_load<Block::threads>(chunks, [&](unsigned row) {
        return rows[row];
      });
    }
    commit_copies();
  }

  const TiledArguments& arguments_;
  const Assignment<Block::rows>& work_;
  Table& table_;
  Buffers& ring_;
};

/// The codes of K and V go round a ring, and are unpacked into one tile for each. Both are unpacked
/// before the scores exist, which leaves the registers for it.
template <class Block>
class PackedPipeline {
  using Tile = typename Block::KeyTile;
  static constexpr unsigned sides = Block::sides, buffers = Block::buffers;

 public:
  struct Buffers {
    Tile unpacked[sides];
    PackedTile<Block::keys, most_packed_bytes(Block::dim), Block::threads> ring[buffers][sides];
  };
  using Table = KeyTable<Block, buffers>;

  __device__ PackedPipeline(const TiledArguments& arguments, const Assignment<Block::rows>& work,
                            Table& table, Buffers& memory)
      : arguments_(arguments), work_(work), table_(table), memory_(memory) {
    table.start(arguments, work);
#pragma unroll 1
    for (unsigned tile = 0; tile < buffers; ++tile) start(tile);
  }

  __device__ Tile& keys(unsigned tile) {
    table_.advance(arguments_, work_, tile);
    await_copies<buffers - 1>();
#pragma unroll 1
    for (unsigned side = 0; side < sides; ++side) {
      memory_.ring[tile % buffers][side].unpack(
          packing(side), side == 0 ? Block::dim : Block::v_dim, memory_.unpacked[side]);
    }
    __syncthreads();
    start(tile + buffers);
    return memory_.unpacked[0];
  }

  __device__ Tile& values(unsigned) { return memory_.unpacked[sides - 1]; }

 private:
  __device__ const Packing& packing(unsigned side) const { return arguments_.packings[side]; }

  __device__ void start(unsigned tile) {
    if (tile < work_.task.walk.tiles()) {
#pragma unroll 1
      for (unsigned side = 0; side < sides; ++side)
        memory_.ring[tile % buffers][side].start_load(table_.rows(side, tile),
                                                      packing(side).row_bytes);
    }
    commit_copies();
  }

  const TiledArguments& arguments_;
  const Assignment<Block::rows>& work_;
  Table& table_;
  Buffers& memory_;
};

template <class Block>
using Pipeline =
    std::conditional_t<Block::feed == Feed::packed, PackedPipeline<Block>, DirectPipeline<Block>>;

}  // namespace attnlab::cuda

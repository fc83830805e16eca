// Joins the parts of a split within the launch that computes them.
//
// Parts form a tree. The last of a group of siblings to finish merges them all, and goes on to the
// next level, so no block ever waits for another. It reads its own part back like the rest, in
// their order, so the bits do not depend on who came last.
#pragma once

#include <utility>

#include "kernels/cuda/tiled/row_results.cuh"

namespace attnlab::cuda {

/// Pieces with an lse of -inf must hold zeros.
template <unsigned Count>
__device__ RowPiece merge_pieces(const RowPiece (&pieces)[Count]) {
  float top = -FLT_MAX, total = 0;
#pragma unroll
  for (const RowPiece& piece : pieces) top = fmaxf(top, piece.lse);
  float4 sum = {};
#pragma unroll
  for (const auto& [out, lse] : pieces) {
    const float weight = exp2f(lse - top);  // a subnormal one can still matter
    sum = {sum.x + weight * out.x, sum.y + weight * out.y, sum.z + weight * out.z,
           sum.w + weight * out.w};
    total += weight;
  }
  const float factor = total > 0 ? fast_reciprocal(total) : 0;
  return {{sum.x * factor, sum.y * factor, sum.z * factor, sum.w * factor}, top + __log2f(total)};
}

/// The threads that have written some of a task's rows, and their named barrier.
template <unsigned Threads>
struct Team {
  unsigned barrier;
  Span<int> rows;

  __device__ static unsigned rank() { return threadIdx.x % Threads; }

  /// Whether the other `count - 1` teams have already arrived. Then their writes are visible, and
  /// the counter is 0 again.
  __device__ bool arrives_last(unsigned* counter, unsigned count) const {
    meet<Threads>(barrier, false);
    bool is_last = count == 1;
    if (rank() == 0 && !is_last) {
      fence_device();
      is_last = atomicInc(counter, count - 1) == count - 1;
      fence_device();
    }
    return uniform(meet<Threads>(barrier, is_last));
  }
};

/// A thread has the loads of `Siblings` parts in flight for each of `AtOnce` pieces.
template <class T, unsigned Dim, unsigned Siblings, unsigned AtOnce, unsigned Threads>
__device__ void join_parts(const TiledArguments& arguments, const Task& task, Team<Threads> team) {
  constexpr unsigned row_pieces = Dim / 4;
  const RowResults<T, Dim> results(arguments, task);
  if (!results.is_part()) return;
  team.rows.end = min(team.rows.end, uniform(task.rows.rows));
  if (team.rows.empty()) return;
  const Results& memory = arguments.results;

  // A merged group takes the place of its first part. Its lse goes to the other array, since other
  // threads may still need that part's.
  float *lse = memory.part_lse, *merged_lse = lse + memory.part_rows;
  unsigned part = uniform(task.split.part), parts = uniform(task.split.parts);
  for (int64_t step = task.rows.rows;; step *= Siblings) {
    const unsigned eldest = part / Siblings * Siblings, count = min(Siblings, parts - eldest);
    const int64_t first_row = task.split.first_row + eldest * step;
    // No other group, at any level, has the same second member.
    unsigned* counter = arguments.counters.arrivals + first_row + step + team.rows.begin;
    if (!team.arrives_last(counter, count)) return;

    const unsigned end = team.rows.end * row_pieces;
#pragma unroll 1
    for (unsigned first = team.rows.begin * row_pieces + team.rank(); first < end;
         first += AtOnce * Threads) {
      RowPiece pieces[AtOnce][Siblings];
#pragma unroll
      for (unsigned i = 0; i < AtOnce; ++i) {
        const unsigned piece = first + i * Threads;
        const float* row_lse = lse + first_row + piece / row_pieces;
        const float4* out =
            reinterpret_cast<const float4*>(memory.part_out + first_row * Dim) + piece;
#pragma unroll
        for (unsigned sibling = 0; sibling < Siblings; ++sibling) {
          pieces[i][sibling] = {{}, -INFINITY};
          if (sibling < count && piece < end)
            pieces[i][sibling] = {__ldcg(out + sibling * step * row_pieces),
                                  __ldcg(row_lse + sibling * step)};
        }
      }
#pragma unroll
      for (unsigned i = 0; i < AtOnce; ++i) {
        const unsigned piece = first + i * Threads;
        if (piece >= end) break;
        const unsigned row = piece / row_pieces, channel = piece % row_pieces * 4;
        const RowPiece merged = merge_pieces(pieces[i]);
        if (parts <= Siblings) {
          results.write_final(row, channel, merged);
        } else {
          results.write_part(first_row + row, channel, merged, merged_lse);
        }
      }
    }
    if (parts <= Siblings) return;
    part /= Siblings;
    parts = divide_up(parts, Siblings);
    std::swap(lse, merged_lse);
  }
}

}  // namespace attnlab::cuda

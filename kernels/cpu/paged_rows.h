// The address arithmetic of the cache, for attend and append alike.
#pragma once

#include "core/run/problem.h"
#include "kernels/cpu/span.h"

namespace attnlab::cpu {

/// Locates one sequence's keys, or its values, in the cache's pages.
class PagedRows {
 public:
  PagedRows(const Problem& problem, const Buffers& buffers, int64_t sequence, Strides strides)
      : pages_(buffers.page_table + sequence * problem.table_width),
        page_size_(problem.pages.page_size),
        strides_(strides) {}

  int64_t head_offset(int64_t head) const { return head * strides_.head; }

  /// Whether neighbouring heads are closer in memory than neighbouring tokens.
  bool heads_lie_closer() const { return strides_.head <= strides_.token; }

  /// Writes the element offset of head 0 for each key of `padded`. A key outside `keys`, whose slot
  /// may hold NaN, gets the offset of the nearest key inside.
  void locate(Span keys, Span padded, int64_t* offsets) const {
    int64_t page = keys.begin / page_size_;
    int64_t token = keys.begin % page_size_;
    for (int64_t key = padded.begin; key < padded.end; ++key) {
      *offsets++ = pages_[page] * strides_.page + token * strides_.token;
      if (key >= keys.begin && key + 1 < keys.end && ++token == page_size_) {
        token = 0;
        ++page;
      }
    }
  }

 private:
  const std::int32_t* pages_;
  int64_t page_size_;
  Strides strides_;
};

}  // namespace attnlab::cpu

// The address arithmetic of the cache, for attend and append alike.
#pragma once

#include <algorithm>

#include "core/run/key_lister.h"

namespace attnlab::cpu {

/// Locates one sequence's keys, or its values, in the cache's pages.
class PagedRows {
 public:
  /// With `listed`, a key is a place in that list.
  PagedRows(const std::int32_t* pages, int64_t page_size, Strides strides,
            const ListedKey* listed = nullptr)
      : pages_(pages), page_size_(page_size), strides_(strides), listed_(listed) {}

  int64_t head_offset(int64_t head) const { return head * strides_.head; }

  /// Whether neighbouring heads are closer in memory than neighbouring tokens.
  bool heads_lie_closer() const { return strides_.head <= strides_.token; }

  /// Writes the element offset of head 0 for each key of `padded`. A key outside `keys`, whose slot
  /// may hold NaN, gets the offset of the nearest key inside.
  void locate(Span keys, Span padded, int64_t* offsets) const {
    if (listed_ != nullptr) return locate_listed(keys, padded, offsets);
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
  void locate_listed(Span places, Span padded, int64_t* offsets) const {
    for (int64_t place = padded.begin; place < padded.end; ++place) {
      const int64_t key = listed_[std::clamp(place, places.begin, places.end - 1)].key;
      *offsets++ = pages_[key / page_size_] * strides_.page + key % page_size_ * strides_.token;
    }
  }

  const std::int32_t* pages_;
  int64_t page_size_;
  Strides strides_;
  const ListedKey* listed_;
};

}  // namespace attnlab::cpu

// The keys and values of a case file that holds a paged cache.
#pragma once

#include "core/attention/case.h"

namespace attnlab {

/// The pages that a table marks with -1, as engines do for those that have left the window.
struct FreedPages {
  int64_t page_size = 1;
  std::vector<std::vector<int64_t>> entries;  ///< for each sequence, in rising order
};

/// Fills in k and v from caches [pages, page_size, heads, dim], for the case's sequences. Table
/// entries past a sequence's end are padding. The keys of a freed page are zeros.
FreedPages gather_pages(const Tensor& k_cache, const Tensor& v_cache, const Tensor& table,
                        Case& item);

/// Throws BadInput if a query of the valid case sees a key in a freed page.
void require_unseen(const FreedPages& freed, const Case& item);

}  // namespace attnlab

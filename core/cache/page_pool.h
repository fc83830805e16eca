#pragma once

#include <cstdint>
#include <vector>

namespace attnlab {

using PageId = std::int32_t;

/// The first `tokens` slots of one page go to another.
struct PageCopy {
  PageId from = 0;
  PageId to = 0;
  std::int64_t tokens = 0;
};

/// Reference counts for a fixed set of pages. The page freed last is taken first.
class PagePool {
 public:
  /// `order` lists the ids 0 ... n-1; they are handed out from its back.
  explicit PagePool(std::vector<PageId> order)
      : free_(std::move(order)), references_(free_.size()) {}

  std::int64_t size() const { return std::ssize(references_); }
  std::int64_t free_pages() const { return std::ssize(free_); }
  std::int64_t references(PageId page) const { return references_[page]; }

  /// There must be a free page.
  PageId take() {
    const PageId page = free_.back();
    free_.pop_back();
    retain(page);
    return page;
  }

  void retain(PageId page) { ++references_[page]; }

  void release(PageId page) {
    if (--references_[page] == 0) free_.push_back(page);
  }

 private:
  std::vector<PageId> free_;
  std::vector<std::int32_t> references_;
};

}  // namespace attnlab

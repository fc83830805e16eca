#include "core/cache/page_map.h"

#include <algorithm>
#include <map>

#include "core/support/random.h"
#include "tests/support/assertions.h"

namespace attnlab {
namespace {

using testing::ElementsAre;

/// Appends `count` tokens to a request, with a query for each.
Work advance(const PageMap& map, RequestId request, int64_t count) {
  return {request, count, map.length(request), count};
}

void take_step(PageMap& map, const std::vector<Work>& step) {
  map.reserve(step);
  map.commit(step);
}

std::vector<PageId> page_list(const PageMap& map, RequestId request) {
  return {map.pages(request).begin(), map.pages(request).end()};
}

TEST(PageMap, PagedCacheShufflesItsPagesBySeed) {
  const auto pages = [](int64_t seed) {
    PageMap map({}, {.page_size = 1, .seed = seed}, {.length = 30});
    take_step(map, {advance(map, 0, 30)});
    return page_list(map, 0);
  };
  EXPECT_FALSE(std::ranges::is_sorted(pages(1)));
  EXPECT_EQ(pages(1), pages(1));
  EXPECT_NE(pages(1), pages(2));
}

TEST(PageMap, FreesTheLocalBlocksThatARequestHasLeft) {
  const Spec spec{.local_block = 10};
  const Capacity capacity{.length = 1000, .chunk = 3};
  EXPECT_EQ(pages_per_request(spec, {.page_size = 4}, capacity), 5);
  EXPECT_EQ(pages_per_request({.window = 500, .local_block = 10}, {.page_size = 4}, capacity), 5);

  PageMap map(spec, {.page_size = 4}, capacity);
  for (const int64_t count : {3, 3, 3}) take_step(map, {advance(map, 0, count)});
  const auto live = testing::Ne(map.void_page());
  EXPECT_THAT(page_list(map, 0), ElementsAre(live, live, live));
  take_step(map, {advance(map, 0, 2)});  // query 11 sees keys 10 and 11
  EXPECT_THAT(page_list(map, 0), ElementsAre(map.void_page(), map.void_page(), live));
  EXPECT_TRUE(map.can_resume(0, 10));
  EXPECT_THROWS(CacheFull, map.rollback(0, 2), "cannot resume at 9");
  while (map.length(0) < 990) take_step(map, {advance(map, 0, 3)});
}

TEST(PageMap, FreesPagesAsTheyLeaveTheWindowAndKeepsSinkTokens) {
  PageMap map({.window = 5, .sink_tokens = 1}, {.page_size = 4}, {.length = 100, .chunk = 16});
  const int64_t all = map.free_pages();
  take_step(map, {advance(map, 0, 15)});  // query 15 sees key 0 and keys 11..15
  const auto live = testing::Ne(map.void_page());
  EXPECT_THAT(page_list(map, 0), ElementsAre(live, map.void_page(), live, live));
  take_step(map, {advance(map, 0, 1)});
  EXPECT_THAT(page_list(map, 0), ElementsAre(live, map.void_page(), map.void_page(), live));
  EXPECT_EQ(map.free_pages(), all - 2);
  EXPECT_THROWS(CacheFull, map.reserve(std::vector<Work>{{0, 0, 14, 1}}), "already dropped");
}

TEST(PageMap, ContiguousRequestsOwnRunsThatStayWhole) {
  PageMap map({}, {.kind = CacheKind::contiguous, .page_size = 2}, {.requests = 2, .length = 6});
  take_step(map, {advance(map, 7, 1), advance(map, 8, 5)});
  map.release(7);
  take_step(map, {advance(map, 9, 6)});
  EXPECT_THAT(page_list(map, 8), ElementsAre(3, 4, 5));
  EXPECT_THAT(page_list(map, 9), ElementsAre(0, 1, 2));
  EXPECT_THROWS(CacheFull, take_step(map, {advance(map, 9, 1)}), "its cache holds 6");
  EXPECT_THROWS(CacheFull, take_step(map, {advance(map, 1, 1)}), "only 0 of 6 are free");
}

TEST(PageMap, RingWrapsAfterItsSinkPagesAndRefusesAChunkThatItCannotHold) {
  PageMap map({.window = 3, .sink_tokens = 1}, {.kind = CacheKind::rotating, .page_size = 2},
              {.length = 100, .chunk = 3});
  for (int chunk = 0; chunk < 4; ++chunk) take_step(map, {advance(map, 0, 3)});
  EXPECT_THAT(page_list(map, 0), ElementsAre(0, 1, 2, 3, 1, 2));
  EXPECT_THROWS(CacheFull, take_step(map, {advance(map, 0, 5)}), "needs keys 10..16 at once");
}

TEST(PageMap, RefusedOrCancelledBatchLeavesNoTrace) {
  const auto pages_after = [](const std::function<void(PageMap&)>& disturb) {
    PageMap map({}, {.page_size = 2}, {.pages = 6});
    take_step(map, {advance(map, 0, 3)});
    disturb(map);
    EXPECT_EQ(map.length(0), 3);
    EXPECT_EQ(map.length(1), 0);
    take_step(map, {advance(map, 0, 9)});
    return page_list(map, 0);
  };
  const auto undisturbed = pages_after([](PageMap&) {});
  EXPECT_EQ(undisturbed, pages_after([](PageMap& map) {
              EXPECT_THROWS(CacheFull, take_step(map, {advance(map, 0, 3), advance(map, 1, 7)}),
                            "needs 5 more pages");
            }));
  EXPECT_EQ(undisturbed, pages_after([](PageMap& map) {
              const std::vector<Work> step{advance(map, 0, 3), advance(map, 1, 4)};
              map.reserve(step);
              map.cancel(step);
            }));
}

TEST(PageMap, RefusesARequestTwiceInABatch) {
  PageMap map({}, {}, {.length = 10});
  EXPECT_THROWS(BadInput, take_step(map, {advance(map, 3, 1), advance(map, 3, 1)}), "twice");
}

TEST(PageMap, LiveKeysNeverShareASlotAndNoPageLeaks) {
  for (const CacheKind kind : {CacheKind::paged, CacheKind::contiguous, CacheKind::rotating}) {
    const Spec spec{.window = 7, .sink_tokens = 2};
    PageMap map(spec, {.kind = kind, .page_size = 3}, {.requests = 3, .length = 60, .chunk = 8});
    const int64_t all = map.free_pages();
    Random random{2};
    for (int round = 0; round < 500; ++round) {
      std::vector<Work> step;
      for (RequestId request = 0; request < 3; ++request) {
        if (map.length(request) > 52 || random.below(20) == 0) map.release(request);
        step.push_back(advance(map, request, random.below(9)));
      }
      map.reserve(step);
      std::map<std::pair<PageId, int64_t>, int> users;
      for (const Work& work : step) {
        for (int64_t key = 0; key < work.q_offset + work.append; ++key) {
          if (key >= spec.sink_tokens && work.q_offset - key >= 7) continue;
          const PageId page = map.pages(work.request)[key / 3];
          ASSERT_NE(page, map.void_page());
          ASSERT_EQ(++users[std::pair(page, key % 3)], 1);
        }
      }
      map.commit(step);
    }
    for (RequestId request = 0; request < 3; ++request) map.release(request);
    EXPECT_EQ(map.free_pages(), all);
  }
}

}  // namespace
}  // namespace attnlab

#include "core/attention/step.h"

#include "tests/support/assertions.h"

namespace attnlab {
namespace {

/// Each step as "request:+appended,first query+queries ...".
std::vector<std::string> steps_of(const Spec& spec, const std::vector<Job>& jobs, int64_t chunk) {
  std::vector<std::string> steps;
  for_each_step(spec, jobs, chunk, [&](std::span<const Work> step) {
    std::string& text = steps.emplace_back();
    for (const Work& work : step)
      text += fmt::format("{}:+{},{}+{} ", work.request, work.append, work.q_offset, work.q_len);
  });
  return steps;
}

TEST(Steps, FillTheContextThenRunChunksSideBySide) {
  EXPECT_THAT(
      steps_of({}, {{0, 7, 2, 5}, {1, 5, 4, 1}}, 3),
      testing::ElementsAre("0:+2,2+0 1:+3,3+0 ", "1:+1,4+0 ", "0:+3,2+3 1:+1,4+1 ", "0:+2,5+2 "));
}

TEST(Steps, AppendEveryKeyThatAChunkSeesFirst) {
  const std::vector<Job> job{{0, 6, 0, 6}};
  EXPECT_THAT(steps_of({.prefix = 5}, job, 2),
              testing::ElementsAre("0:+5,0+2 ", "0:+0,2+2 ", "0:+1,4+2 "));
  EXPECT_THAT(steps_of({.causal = false, .lookahead = 1}, job, 3),
              testing::ElementsAre("0:+4,0+3 ", "0:+2,3+3 "));
  EXPECT_THAT(steps_of({.causal = false}, job, 3), testing::ElementsAre("0:+6,0+3 ", "0:+0,3+3 "));
}

}  // namespace
}  // namespace attnlab

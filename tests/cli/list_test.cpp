#include "tests/support/assertions.h"
#include "tests/support/command.h"

namespace attnlab {
namespace {

TEST(ListCommand, ShowsEveryTopicOrOne) {
  const ScratchFolder folder;
  const CommandResult all = run_attnlab(folder, "list");
  EXPECT_EQ(all.status, 0);
  for (const char* line :
       {"\nreference ", "\ncpu ", "\nemulator ", "\ngpt-oss ", "\nchunk-size "}) {
    EXPECT_THAT(all.out, testing::HasSubstr(line));
  }
  EXPECT_THAT(run_attnlab(folder, "list models").out, testing::StartsWith("model "));
}

}  // namespace
}  // namespace attnlab

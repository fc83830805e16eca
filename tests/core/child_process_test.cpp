#include "core/support/child_process.h"

#include "tests/support/assertions.h"

namespace attnlab {
namespace {

TEST(ChildProcess, ExchangesMessagesOfAnyBytes) {
  ChildProcess echo("/bin/cat", {});
  const std::string binary("a\n\0\xff", 4);
  EXPECT_EQ(echo.ask(binary, 60), binary);
  EXPECT_EQ(echo.ask("", 60), "");
}

TEST(ChildProcess, SaysHowTheChildEnded) {
  const auto ask = [](const char* script, double seconds) {
    ChildProcess("/bin/sh", {"-c", script}).ask("", seconds);
  };
  EXPECT_THROWS(ChildDied, ask("exit 7", 60), "exited with status 7");
  EXPECT_THROWS(ChildDied, ask("kill -SEGV $$", 60), "crashed: Segmentation fault");
  EXPECT_THROWS(ChildHung, ask("exec sleep 600", 0.05), "hung: no answer within 0.05 s");
}

TEST(ChildProcess, NamesAProgramThatIsMissing) {
  EXPECT_THROWS(BadInput, ChildProcess("/no/such/program", {}), "cannot start /no/such/program");
}

}  // namespace
}  // namespace attnlab

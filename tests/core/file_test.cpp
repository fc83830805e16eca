#include "core/formats/file.h"

#include <sys/stat.h>

#include <thread>

#include "tests/support/assertions.h"
#include "tests/support/scratch_folder.h"

namespace attnlab {
namespace {

namespace fs = std::filesystem;

int64_t count_files(const ScratchFolder& folder) {
  return std::distance(fs::directory_iterator(folder.path()), {});
}

TEST(WriteFile, AFailedWriteLeavesTheOldFile) {
  const ScratchFolder folder;
  const auto fail = [](std::ostream& stream) { (stream << "half").setstate(std::ios::badbit); };
  EXPECT_THROWS(BadInput, write_file(folder.write("page", "old"), fail), "cannot write");
  EXPECT_EQ(folder.read("page"), "old");
  EXPECT_EQ(count_files(folder), 1);
}

TEST(WriteFile, KeepsLinksAndPermissions) {
  const ScratchFolder folder;
  constexpr fs::perms own = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(folder.write("page", "old"), own);
  fs::create_symlink("page", folder / "link");
  folder.write("link", "new");
  EXPECT_EQ(folder.read("page"), "new");
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(fs::status(folder / "page").permissions(), own);
}

TEST(OutputLock, RefusesASecondWriterAlsoAfterTheFileIsReplaced) {
  const ScratchFolder folder;
  {
    OutputLock lock(folder.write("rows", "old"));
    EXPECT_THROWS(BadInput, folder.write("rows", "other"), "another run");
    lock.replace([](std::ostream& stream) { stream << "new"; });
    EXPECT_THROWS(BadInput, folder.write("rows", "other"), "another run");
    EXPECT_EQ(folder.read("rows"), "new");
  }
  EXPECT_NO_THROW(folder.write("rows", "later"));
}

TEST(OutputLock, LeavesNoEmptyFileBehind) {
  const ScratchFolder folder;
  { const OutputLock lock(folder / "rows"); }
  EXPECT_EQ(count_files(folder), 0);
}

TEST(ReadFile, TakesAPipeUpToTheLimit) {
  const ScratchFolder folder;
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  const auto read_up_to = [&](int64_t limit) {
    const std::jthread writer([&] { folder.write("pipe", "abc"); });
    return read_file(folder / "pipe", limit);
  };
  EXPECT_EQ(read_up_to(3), "abc");
  EXPECT_THROWS(BadInput, read_up_to(2), "too large");
}

}  // namespace
}  // namespace attnlab

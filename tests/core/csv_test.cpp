#include "core/formats/csv.h"

#include "tests/support/assertions.h"

namespace attnlab {
namespace {

TEST(Csv, QuotesOnlyWhereNeededAndDefusesFormulas) {
  const CsvRecord record{"plain", "", "a,b", "say \"x\"", "-0.5", "=1+1", "-x", "@home", "'tis"};
  const std::string line = format_csv(record);
  EXPECT_EQ(line, "plain,,\"a,b\",\"say \"\"x\"\"\",-0.5,'=1+1,'-x,'@home,''tis\r\n");
  EXPECT_THAT(parse_csv(line), testing::ElementsAre(record));
}

TEST(Csv, ReadsFilesAsEditorsSaveThem) {
  EXPECT_THAT(parse_csv("\xef\xbb\xbfx,y\n\n1,\"2\""),
              testing::ElementsAre(CsvRecord{"x", "y"}, CsvRecord{"1", "2"}));
}

TEST(Csv, NamesTheLineOfAStrayQuote) {
  EXPECT_THROWS(BadInput, parse_csv("a,b\n1,2\"3\n"), "line 2");
}

}  // namespace
}  // namespace attnlab

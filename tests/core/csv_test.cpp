#include "core/formats/csv.h"

#include "core/support/text.h"
#include "tests/support/assertions.h"

namespace attnlab {
namespace {

CsvTable xy_table(std::string_view text) {
  return {text, std::array{ColumnNames{"x"}, ColumnNames{"y", "y_value"}}};
}

/// "line: cell cell; ...", with decimal points in x and y.
std::string xy_outline(std::string_view text) {
  CsvTable table = xy_table(text);
  table.use_decimal_points(std::array{*table.find({"x"}), *table.find({"y", "y_value"})});
  std::string outline;
  for (const CsvRow& row : table.rows)
    outline += fmt::format("{}: {}; ", row.line, join(row.cells, " "));
  return outline;
}

TEST(Csv, QuotesOnlyWhereNeededAndDefusesFormulas) {
  const CsvRecord record{"plain", "", "a,b", "say \"x\"", "-0.5", "=1+1", "-x", "@home", "'tis"};
  const std::string line = format_csv(record);
  EXPECT_EQ(line, "plain,,\"a,b\",\"say \"\"x\"\"\",-0.5,'=1+1,'-x,'@home,''tis\r\n");
  EXPECT_EQ(xy_table("x,y,,,,,,,\n" + line).rows.at(0).cells, record);
}

TEST(Csv, ReadsFilesAsEditorsSaveThemAndCountsTheirLines) {
  EXPECT_EQ(xy_outline("\xef\xbb\xbfx,y\n\n1,\"2\""), "3: 1 2; ");
  EXPECT_EQ(xy_outline("sep=;\r\n\"A title\r\nX;Y value;a, b, c, d\r\n;;\r\n1;2\r\n"), "5: 1 2 ; ");
  EXPECT_EQ(xy_outline("x\ty\r\"a\r\rb\"\t2\rX\tY\r3\t4\t\t\r"), "2: a\r\rb 2; 6: 3 4; ");
}

TEST(Csv, OtherNumbersOrTheSeparatorShowTheDecimalMark) {
  EXPECT_EQ(xy_outline("x,y\n1.234,5\n"), "2: 1.234 5; ");
  EXPECT_EQ(xy_outline("x;y\n1,234;5\n"), "2: 1.234 5; ");
  EXPECT_EQ(xy_outline("x;y\n1.234;0.125\n"), "2: 1.234 0.125; ");
  EXPECT_EQ(xy_outline("x\ty\n1,234\t-2,5E+01\n"), "2: 1.234 -2.5E+01; ");
  EXPECT_EQ(xy_outline("x\ty\tnote\n1.234\t5\t1,2\n"), "2: 1.234 5 1,2; ");
  for (const char* text : {"x,y\n\"1,234\",5\n", "x;y\n1.234;5\n", "x;y\n1,234;0.5\n",
                           "x\ty\n1,234\t5\n", "x\ty\n1.234\t0,5\n", "x;y\n1,234;0,5\n0.5;1\n"}) {
    EXPECT_THROWS(BadInput, xy_outline(text), "line 2: x: '1") << text;
  }
}

TEST(Csv, NamesTheLineAndTheCause) {
  EXPECT_THROWS(BadInput, xy_table("x,y\n1,2\"3\n"), "line 2: a quote");
  EXPECT_THROWS(BadInput, xy_table("x,y\n1,\"2\n3,4\n"), "line 2: a quote");
  EXPECT_THROWS(BadInput, xy_table("x,y\n1,2,3\n"), "line 2: it has 3 cells, but the header has 2");
  EXPECT_THROWS(BadInput, xy_table("title\nx,z\n"), "line 2: the header has no 'y' column");
  EXPECT_THROWS(BadInput, xy_table("a,b\n"), "line 1: expected a header with x, y");
  EXPECT_THROWS(BadInput, xy_outline("x,y,Y-value\n"), "'y' and 'Y-value' are both the y column");
}

}  // namespace
}  // namespace attnlab

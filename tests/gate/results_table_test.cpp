#include "tests/gate/sample_rows.h"

namespace attnlab {
namespace {

std::vector<std::string> columns_without(const std::vector<std::string>& dropped) {
  std::vector<std::string> columns = result_columns();
  std::erase_if(columns,
                [&](const std::string& name) { return std::ranges::count(dropped, name) > 0; });
  return columns;
}

TEST(ResultsTable, ReadsWhatSpreadsheetsSave) {
  const Row row = sample_row({{"window", "16"}});
  const std::string clean = csv_of({row});
  std::vector<std::string> moved(result_columns().rbegin(), result_columns().rend());
  moved.insert(moved.begin() + 3, "My Notes");
  for (const std::string& text : {
           "\xef\xbb\xbf" + clean,
           replaced(clean, "\r\n", "\r"),
           replaced(clean, ",", "\t"),
           "sep=;\n" + replaced(replaced(clean, ",", ";"), ".", ","),
           "Results, December\n\n" + clean + ",,,\n",
           replaced(replaced(clean, "true", "TRUE"), "time_us", "Time us"),
           replaced(clean, "0.08838834764831843", "0.088388348"),
           replaced(clean, ",16,", ",16.0,"),
           clean + format_csv(result_columns()),
           csv_of({row}, moved),
       }) {
    const ResultsTable table(text);
    ASSERT_EQ(table.size(), 1) << text;
    EXPECT_EQ(table.key(0), row_key(row)) << text;
    EXPECT_EQ(table.cell(0, "time_us"), "100.5") << text;
  }
}

TEST(ResultsTable, MissingAxesTakeTheirDefaults) {
  const std::vector<Row> rows{sample_row({{"head_dim", "64"}, {"dtype", "f32"}, {"layout", "hnd"}}),
                              sample_row({{"batch", "1"}, {"token_pad", "8"}})};
  for (const auto& dropped : std::vector<std::vector<std::string>>{
           {"v_dim", "kv_dtype", "scale", "k_strides", "v_strides"},
           {"batch", "decode", "context", "window", "page_size", "kernel", "device"}}) {
    const ResultsTable table(csv_of(rows, columns_without(dropped)));
    EXPECT_EQ(table.key(0), row_key(rows[0]));
    EXPECT_EQ(table.key(1), row_key(rows[1]));
  }
}

TEST(ResultsTable, NamesTheCauseOfWhatItCannotRead) {
  const auto with = [](const char* column, const char* text) {
    return csv_of({sample_row({}, {{column, text}})});
  };
  const std::string clean = csv_of({sample_row({})});
  for (const auto& refusal : std::vector<std::pair<std::string, std::string>>{
           {"", "no header"},
           {"name,price\napple,3\n", "no header"},
           {"phase,status,Phase\n", "'phase' appears twice"},
           {with("schema", "2"), "schema 2"},
           {with("status", "fine"), "row 1: status: expected one of ok"},
           {with("chunk", "1,024"), "row 1: chunk: expected a whole number, got '1,024'"},
           {with("cache_bytes", "1.000"), "row 1: cache_bytes: expected a whole number"},
           {with("time_us", "nan"), "row 1: time_us: expected a finite number"},
           {replaced(clean, "Zen", "Zen,5,,,,,,,,x"), "cells, and the header"},
           {clean.substr(0, clean.size() - 40), "cut short"},
       }) {
    EXPECT_THROWS(BadInput, ResultsTable{refusal.first}, refusal.second);
  }
}

TEST(ResultsTable, ResumeBringsAnEditedFileUpToDateAndKeepsItsNotes) {
  const ScratchFolder folder;
  const std::string sweep = "sweep -o rows.csv --repeats 1 --resume" + one_token;
  ASSERT_EQ(run_attnlab(folder, sweep).status, 0);
  std::vector<Row> rows = parse_results(folder.read("rows.csv"));
  rows[0]["note"] = "mine";
  std::vector<std::string> columns = columns_without({"alibi", "shard"});
  columns.insert(columns.begin(), "note");
  folder.write("rows.csv", replaced(csv_of(rows, columns), ",", ";"));

  EXPECT_THAT(run_attnlab(folder, sweep + "--batch 1,2").err,
              testing::HasSubstr("1 of 2 points are done"));
  const std::vector<Row> resumed = parse_results(folder.read("rows.csv"));
  ASSERT_EQ(resumed.size(), 4);
  EXPECT_EQ(resumed[0], rows[0]);
}

}  // namespace
}  // namespace attnlab

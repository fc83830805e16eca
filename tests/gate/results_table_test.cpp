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
           clean + "\xef\xbb\xbf" + format_csv(result_columns()),
           "The \"phase and status of each run\n" + replaced(clean, "time_us", "Time (us)"),
           replaced(clean, ",512,", ",5.12E+02,"),
           csv_of({row}, moved),
       }) {
    const ResultsTable table(text);
    ASSERT_EQ(table.rows.size(), 1) << text;
    EXPECT_EQ(row_key(table.rows[0]), row_key(row)) << text;
    EXPECT_EQ(table.rows[0].text(column::time_us), "100.5") << text;
  }
}

TEST(ResultsTable, AnEmptyAxisIsOffOrRefused) {
  EXPECT_EQ(cell(parse_results("phase,status,window\ndecode,ok,\n").at(0), "window"), "none");
  for (const std::string axis : {"scale", "v_dim", "kv_dtype", "k_strides", "kernel", "batch"}) {
    EXPECT_THROWS(BadInput, parse_results("phase,status," + axis + "\ndecode,ok,\n"),
                  "line 2: " + axis + " is empty");
  }
}

TEST(ResultsTable, SeparatorsAtTheEdgesMakeNoColumn) {
  const std::string clean = csv_of({sample_row({})});
  EXPECT_EQ(ResultsTable(replaced(clean, "\r\n", ",,\r\n")).columns, ResultsTable(clean).columns);
  EXPECT_THAT(
      ResultsTable(",phase,status,\n,decode,ok,mine\n").columns,
      testing::AllOf(testing::Contains("column_3"), testing::Not(testing::Contains("column_1"))));
}

TEST(ResultsTable, ChecksOnlyTheColumnsOfItsKindOfFile) {
  const Row sweep =
      parse_results("phase,status,time_us,Time (us),steps\ndecode,ok,5,slow,a few\n").at(0);
  EXPECT_EQ(sweep[column::time_us], 5);
  EXPECT_EQ(cell(sweep, "time_(us)"), "slow");
  EXPECT_EQ(cell(sweep, "steps"), "a few");
  EXPECT_THROWS(BadInput, parse_results("phase,status,steps\nreplay,ok,a few\n"), "line 2: steps");
}

TEST(ResultsTable, AReplaysNumbersMayHaveDecimalCommasToo) {
  const auto rows =
      parse_results("phase;status;rate;duration_s\nreplay;ok;2,5;1,015\nreplay;ok;none;\n");
  EXPECT_EQ(rows.at(0)[column::rate], 2.5);
  EXPECT_EQ(rows.at(0)[column::duration_s], 1.015);
  EXPECT_EQ(rows.at(1)[column::rate], 0);
}

TEST(Columns, EachFileStartsWithTheHeaderOfTheFirstRelease) {
  const auto after_axes = [](FileKind file) {
    const std::string header = join(names_of(columns_of(file)), ",");
    return header.substr(header.find("v_strides,") + 10);
  };
  EXPECT_EQ(
      after_axes(of_sweep),
      "status,error_ratio,quantization_error_pct,rows_checked,time_us,noise_pct,repeats,"
      "tokens_per_s,gflops,gb_per_s,pct_of_limit,peak_gflops,peak_gb_per_s,flops,kv_bytes,"
      "cache_bytes,workspace_bytes,instructions,sectors_read,sectors_written,bank_conflicts,"
      "mma_instructions,barriers,registers,spill_bytes,shared_bytes,variant,hardware,"
      "toolchain,commit,seed,sweep_id,shard,shard_rows,reason,plan_us,standing,slowdown,"
      "slowdown_low,slowdown_high,yardstick,yardstick_ratio,yardstick_low,yardstick_high,contest");
  EXPECT_EQ(after_axes(of_replay),
            "policy,max_batch,batch_timeout,token_budget,max_caches,memory,prefix_reuse,"
            "num_layers,step_cost,token_cost,rate,status,error_ratio,rows_checked,requests,"
            "completed,refused,prompt_tokens,generated_tokens,duration_s,tokens_per_s,"
            "prompt_tokens_per_s,requests_per_s,ttft_p50_ms,ttft_p99_ms,tbt_p50_ms,tbt_p99_ms,"
            "time_model,steps,largest_batch,cache_bytes,peak_cache_bytes,fragmentation,evictions,"
            "preemptions,recomputed_tokens,prefix_hits,prefix_hit_tokens,hardware,toolchain,"
            "commit,seed,reason,state_bytes");
  EXPECT_EQ(after_axes(of_gate),
            "verdict,ratio,ratio_low,ratio_high,pairs,baseline_us,time_us,baseline_kernel,hardware,"
            "reason");
  EXPECT_EQ(after_axes(of_race),
            "peer,status,speedup,speedup_low,speedup_high,rounds,time_us,peer_time_us,gflops,"
            "peer_gflops,gb_per_s,peer_gb_per_s,error_ratio,peer_error_ratio,variant,"
            "peer_variant,peer_tuning,hardware,toolchain,commit,reason");
  EXPECT_EQ(join(names_of(columns_of(of_tune)), ","),
            "chunk,batch,fits,recommended,largest_batch,tokens_per_s,stall_ms,weights_bytes,"
            "kv_local_bytes,kv_global_bytes,activations_bytes,logits_bytes,scores_bytes,"
            "workspace_bytes,total_bytes,standing,slowdown,slowdown_low,slowdown_high,state_bytes");
}

TEST(Columns, ThoseThatStandForAxesNameOne) {
  for (const AnyColumn& axis :
       std::vector<AnyColumn>{column::dtype, column::window, column::kernel, column::device,
                              column::tuning, column::context, column::prompt, column::decode,
                              column::threads, column::chunk, column::batch}) {
    EXPECT_THAT(axis_names(), testing::Contains(axis.name));
  }
}

TEST(Row, SetsNumbersInTheirColumnsFormatsAndKeepsEmptyCellsApartFromAbsentOnes) {
  Row row;
  row.set(column::time_us, 2.0 / 3);
  row.set(column::ratio, 2.0 / 3);
  row.set(column::status, Status::wrong);
  row.set(column::reason, "");
  EXPECT_EQ(
      row.cells(),
      (Cells{{"time_us", "0.667"}, {"ratio", "0.6667"}, {"status", "wrong"}, {"reason", ""}}));
  EXPECT_EQ(row[column::time_us], 0.667);
  EXPECT_EQ(row[column::status], Status::wrong);
  EXPECT_FALSE(row[column::phase].has_value());
}

TEST(ResultsTable, MissingAxesTakeTheirDefaults) {
  const std::vector<Row> rows{sample_row({{"head_dim", "64"}, {"dtype", "f32"}, {"layout", "hnd"}}),
                              sample_row({{"batch", "1"}, {"token_pad", "8"}})};
  for (const auto& dropped : std::vector<std::vector<std::string>>{
           {"v_dim", "kv_dtype", "scale", "k_strides", "v_strides"},
           {"batch", "decode", "context", "window", "page_size", "kernel", "device"}}) {
    const ResultsTable table(csv_of(rows, columns_without(dropped)));
    EXPECT_EQ(row_key(table.rows[0]), row_key(rows[0]));
    EXPECT_EQ(row_key(table.rows[1]), row_key(rows[1]));
  }
}

TEST(ResultsTable, ATreesRowOpensWithoutALaterAxis) {
  const ResultsTable table("phase,status,prompt,tree\nprefill,ok,15,2\n");
  EXPECT_EQ(table.rows.at(0).cell("prompt"), "15");
  EXPECT_EQ(table.rows.at(0).cell("decode"), "0");
  EXPECT_EQ(table.rows.at(0).cell("mixed"), "0");
}

TEST(ResultsTable, AUsersAxisKeepsItsHeading) {
  const ResultsTable table("phase,status,tuning,BLOCK_M,My Note\nprefill,ok,BLOCK_M=16,16,x\n");
  EXPECT_EQ(table.rows.at(0).cell("BLOCK_M"), "16");
  EXPECT_EQ(table.rows.at(0).cell("my_note"), "x");
}

TEST(ResultsTable, NamesTheCauseOfWhatItCannotRead) {
  const auto with = [](const char* column, const char* text) {
    return csv_of({sample_row({}, {{column, text}})});
  };
  const std::string clean = csv_of({sample_row({})});
  for (const auto& refusal : std::vector<std::pair<std::string, std::string>>{
           {"", "line 1: expected a header with phase, status"},
           {"name,price\napple,3\n", "line 1: expected a header with phase, status"},
           {"phase,status,Phase\n", "'phase' appears twice"},
           {with("schema", "2"), "schema 2"},
           {with("status", "fine"), "line 2: status: expected one of ok"},
           {with("chunk", "1,024"), "line 2: chunk: '1,024' may be thousands or a decimal"},
           {with("cache_bytes", "1.000"), "line 2: cache_bytes: expected a whole number"},
           {with("time_us", "nan"), "line 2: time_us: expected a finite number"},
           {replaced(clean, "Zen", "Zen,5" + std::string(17, ',') + "x"),
            "cells, but the header has"},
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
  rows[0].set_cell("note", "mine");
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

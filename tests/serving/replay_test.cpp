#include "serving/replay/replay.h"
#include "serving/replay/replay_grid.h"
#include "tests/serving/checksum_model.h"
#include "tests/support/assertions.h"
#include "tests/support/cells.h"
#include "tests/support/command.h"

namespace attnlab {
namespace {

using testing::HasSubstr;

/// A token takes 64 bytes, and a page 1 KiB.
constexpr auto small_layer = " --q-heads 2 --kv-heads 1 --head-dim 16";

std::vector<Row> replay_rows(const std::string& trace, const std::string& flags) {
  const ScratchFolder folder;
  folder.write("trace", trace);
  const CommandResult result = run_attnlab(folder, "replay trace " + flags + small_layer);
  EXPECT_EQ(result.status, 0) << result.err;
  return parse_results(result.out);
}

void expect_cells(const Row& row, const Cells& wanted) {
  for (const auto& [column, text] : wanted) EXPECT_EQ(cell(row, column), text) << column;
}

TEST(Replay, CountsAndTimesFollowFromTheGivenCosts) {
  // Steps end at 30 ms (20 tokens), 81 (1 + 40), 93 (1 + 1), and after a pause at 1015 (5).
  const auto rows = replay_rows("time,prompt,output\n0,20,3\n0.01,40,2\n1,5,1\n",
                                "--dry-run --step-cost 10 --token-cost 1ms --num-layers 2");
  expect_cells(rows.at(0),
               {{"phase", "replay"},
                {"requests", "3"},
                {"completed", "3"},
                {"prompt_tokens", "65"},
                {"generated_tokens", "6"},
                {"steps", "4"},
                {"duration_s", "1.015"},
                {"tokens_per_s", "5.91133"},
                {"ttft_p50_ms", "30.000"},
                {"ttft_p99_ms", "71.000"},
                {"tbt_p50_ms", "12.000"},
                {"tbt_p99_ms", "51.000"},
                {"peak_cache_bytes", "10240"},
                {"fragmentation", "0.2375"},
                {"time_model", "not measured: the given 10 ms a step and 1 ms a token"}});
}

TEST(Replay, AllLayersTakeTheMemoryOfTheirOwnKinds) {
  // Of 16 layers that attend, a page takes 16 KiB. The requests fill 2 and 3 pages.
  const std::string trace = "time,prompt,output\n0,20,3\n0,40,2\n";
  const int64_t state = 48 * (48 * 128 * 128 * 4 + 80 * 128 * 4 * 2);
  for (const std::string how : {"--dry-run", "--verify full", "--timeout 60"}) {
    expect_cells(replay_rows(trace, "--model qwen3.5 --num-layers all " + how).at(0),
                 {{"num_layers", "all"},
                  {"peak_cache_bytes", to_text(5 * 16 * 1024)},
                  {"state_bytes", to_text(2 * state)},
                  {"prefix_reuse", "false"}});
  }
  const auto one_at_a_time = replay_rows(
      trace, fmt::format("--model qwen3.5 --num-layers all --dry-run --memory {}", state * 3 / 2));
  expect_cells(one_at_a_time.at(0),
               {{"completed", "2"}, {"largest_batch", "1"}, {"state_bytes", to_text(state)}});
}

TEST(Replay, StatesLeaveRoomForAnyRequestThatFitsAlone) {
  // A token takes 1 KiB over all layers, and a state 148 MiB.
  const std::string trace = "time,prompt,output\n0,9,1\n0,9,1\n0,9,1\n0,700000,1\n0,900000,1\n";
  expect_cells(replay_rows(trace, "--model qwen3.5 --num-layers all --dry-run --memory 1GiB").at(0),
               {{"completed", "4"}, {"refused", "1"}});
}

TEST(Replay, LocalAndGlobalLayersShareTheMemory) {
  // Half of the 24 layers keep 128 keys, and the others all.
  const std::string trace = "time,prompt,output\n0,1600,1\n0,1600,1\n0,1600,1\n";
  const std::string flags = "--model gpt-oss --num-layers all --chunk 16 --dry-run";
  const auto local = replay_rows(trace, "--model gpt-oss --num-layers 12 --chunk 16 --dry-run");
  EXPECT_EQ(replay_rows(trace, flags).at(0)[column::peak_cache_bytes],
            local.at(0)[column::peak_cache_bytes] + 12 * 300 * 1024);

  const Row tight = replay_rows(trace, flags + " --memory 1500KiB").at(0);
  expect_cells(tight, {{"completed", "3"}, {"largest_batch", "1"}});
  EXPECT_LE(tight[column::cache_bytes], 1500 * 1024);
}

TEST(Replay, ANumberOfLayersCopiesTheOneThatRuns) {
  const ScratchFolder folder;
  folder.write("trace", "time,prompt,output\n0,16,1\n");
  const std::string command = "replay trace --model deepseek-v3.2 --dry-run --num-layers ";
  const CommandResult copies = run_attnlab(folder, command + "61");
  EXPECT_EQ(parse_results(copies.out).at(0)[column::peak_cache_bytes], 61 * 16 * 1152);
  EXPECT_THAT(copies.err, HasSubstr("--num-layers all"));
  EXPECT_EQ(parse_results(run_attnlab(folder, command + "all").out).at(0)[column::peak_cache_bytes],
            61 * 16 * (1152 + 256));
  EXPECT_THAT(run_attnlab(folder, "replay trace --num-layers all").err, HasSubstr("needs a model"));
}

TEST(Replay, DryRunWithoutCostsReportsNoTimes) {
  const auto rows = replay_rows("time,prompt,output\n0,20,3\n0,900,1\n0,5,1\n",
                                "--dry-run --memory 8KiB --limit 2");
  expect_cells(rows.at(0), {{"requests", "2"},
                            {"completed", "1"},
                            {"refused", "1"},
                            {"tokens_per_s", ""},
                            {"ttft_p50_ms", ""},
                            {"reason",
                             "request 1 was refused: its 900 keys need 57 pages of 16 tokens, but "
                             "the whole cache has 8"}});
}

TEST(Replay, EveryTokenMatchesTheOracleUnderEveryPolicyWithEvictionAndPreemption) {
  const ScratchFolder folder;
  const CommandResult result = run_attnlab(
      folder, std::string("replay generated --limit 16 --mean-prompt 12 --mean-output 16 "
                          "--sessions 5 --rate 1e9 --policy single,batch,inflight --window 40 "
                          "--sink-tokens 2 --cache paged,contiguous,rotating --chunk 8 "
                          "--page-size 4 --memory 8KiB --max-caches 4 --verify full") +
                  small_layer);
  ASSERT_EQ(result.status, 0) << result.err;
  const std::vector<Row> rows = parse_results(result.out);
  ASSERT_EQ(rows.size(), 9);
  std::map<std::string, int64_t> totals;
  for (const Row& row : rows) {
    const auto count = [&](const char* column) { return parse_integer(cell(row, column)); };
    expect_cells(row, {{"status", "ok"}, {"time_model", "attention only, 1 layer"}});
    EXPECT_EQ(count("completed") + count("refused"), 16);
    EXPECT_GE(count("rows_checked"), count("prompt_tokens") + count("generated_tokens") -
                                         count("completed") - count("prefix_hit_tokens"));
    EXPECT_LE(count("peak_cache_bytes"), 8192);
    for (const char* kind : {"evictions", "preemptions", "prefix_hits"})
      totals[kind] += count(kind);
  }
  EXPECT_THAT(totals, testing::Each(testing::Pair(testing::_, testing::Gt(0))));
}

TEST(Replay, PrefixesAreReusedUnderAWindowToo) {
  const auto rows = replay_rows(
      R"({"timestamp": 0, "input_length": 1100, "output_length": 3, "hash_ids": [1, 2, 3]}
         {"timestamp": 9e6, "input_length": 600, "output_length": 2, "hash_ids": [1, 4]})",
      "--window 32 --page-size 24 --prefix-reuse on,off --verify full");
  expect_cells(rows.at(0), {{"status", "ok"}, {"prefix_hits", "1"}, {"prefix_hit_tokens", "512"}});
  expect_cells(rows.at(1), {{"status", "ok"}, {"prefix_hits", "0"}});
}

TEST(Replay, WrongKernelGetsAWrongRowWithNoTimes) {
  const Grid axes{{"q_heads", {"1"}}, {"kv_heads", {"1"}}, {"head_dim", {"1"}}, {"dtype", {"f32"}}};
  const ReplaySetting setting = expand_replay({axes}, {}).at(0);
  const ChecksumKernel not_attention;
  const Trace trace = generate_trace({.mean_prompt = 20, .mean_output = 2}, 3, 0);
  const Row row = make_replay_row(setting, trace, replay(&not_attention, setting, trace, {}), {});
  expect_cells(row, {{"status", "wrong"}, {"tokens_per_s", ""}});
  EXPECT_THAT(cell(row, "reason"), HasSubstr("request 0, query"));
}

TEST(Replay, LargeTraceIsSampledAndCutToWhatIsAffordable) {
  const ReplaySetting setting = expand_replay({Grid{}}, {}).at(0);
  const Trace trace = generate_trace({.mean_prompt = 4000}, 1000, 0);
  EXPECT_THAT(affordable_requests(setting, trace),
              testing::AllOf(testing::Gt(10), testing::Lt(200)));
  const auto rows = replay_rows("time,prompt,output\n0,110000,3\n", "--window 8");
  expect_cells(rows.at(0), {{"status", "ok"}, {"rows_checked", "3"}});
}

TEST(Replay, ScenarioCrossesAxesAndFlagsWin) {
  const ScratchFolder folder;
  folder.write("s.toml", "\xef\xbb\xbfmax-batch = [1, 2]\r\nchunk = [8, 16]\r\nrate = 3\r\n");
  const auto rows =
      parse_results(run_attnlab(folder, "replay generated s.toml --dry-run --rate 5").out);
  ASSERT_EQ(rows.size(), 4);
  expect_cells(rows[1], {{"chunk", "8"}, {"max_batch", "2"}, {"rate", "5"}, {"requests", "200"}});
  EXPECT_THAT(run_attnlab(folder, "sweep s.toml").err, HasSubstr("unknown key 'max-batch'"));
}

TEST(Replay, BadInputLeavesTheOutputAlone) {
  const ScratchFolder folder;
  folder.write("bad.csv", "time,prompt,output\n0,x,1\n");
  folder.write("out.csv", "earlier");
  const std::vector<std::pair<std::string, std::string>> cases{
      {"bad.csv", "bad.csv: line 2: prompt"},
      {"missing.csv", "missing.csv"},
      {"out.csv", "out.csv"},
      {"bad.csv --sessions 2", "only for the trace 'generated'"},
      {"generated --policy fifo", "single, batch, inflight"},
      {"generated --max-caches 4,0", "max_caches must be at least 1"},
      {"generated --memory lots", "a size such as"},
      {"generated --batch-timeout=-1", "a time such as"},
      {"generated --limit 0", "at least 1"},
      {"generated --no-causal", "causal mask"}};
  for (const auto& [arguments, cause] : cases) {
    const CommandResult result = run_attnlab(folder, "replay -o out.csv " + arguments);
    EXPECT_EQ(result.status, 2) << arguments;
    EXPECT_THAT(result.err, HasSubstr(cause));
    EXPECT_EQ(std::ranges::count(result.err, '\n'), 1) << result.err;
    EXPECT_EQ(folder.read("out.csv"), "earlier");
  }
}

}  // namespace
}  // namespace attnlab

#include "serving/tune/tune.h"

#include "core/attention/seeded_tokens.h"
#include "kernels/cpu/cpu_kernel.h"
#include "tests/serving/checksum_model.h"
#include "tests/support/assertions.h"
#include "tests/support/command.h"

namespace attnlab {
namespace {

using testing::HasSubstr;

const Kernel& tuned_cpu_kernel() {
  static const std::unique_ptr<Kernel> kernel = make_cpu_kernel();
  return *kernel;
}

Node node_of(const std::string& model, const Grid& axes, const NodeOptions& options = {}) {
  return {tuned_cpu_kernel(), load_model(model), combinations(axes, axis_names()).at(0), options};
}

std::map<std::string, int64_t> bytes_by_item(const Node& node, StepShape shape) {
  std::map<std::string, int64_t> bytes;
  for (const MemoryItem& item : node.itemise(shape)) bytes[item.name()] = item.bytes;
  return bytes;
}

TEST(NodeMemory, PresetsHaveTheirPublishedParameterCounts) {
  const std::map<std::string, double> billions{
      {"mistral-7b", 7.24},   {"llama-3-8b", 8.03},  {"qwen2.5-7b", 7.61}, {"phi-3-mini", 3.82},
      {"gemma-2-9b", 9.24},   {"gemma-3-27b", 27.0}, {"gpt-oss", 20.9},    {"llama-4-scout", 108},
      {"deepseek-v3.2", 671}, {"deepseek-v4", 284},  {"gemma-4", 25.2},    {"qwen3.5", 26.9}};
  for (const Preset& preset : presets()) {
    const auto parameters = static_cast<double>(node_of(preset.name, {}).parameters());
    EXPECT_NEAR(parameters / 1e9 / billions.at(preset.name), 1, 0.01) << preset.name;
  }
}

TEST(NodeMemory, LocalBlocksTakeWhatASweepOfThemAllocates) {
  const Grid axes{{"model", {"llama-4-scout"}}, {"prompt", {"100000"}}, {"chunk", {"256"}}};
  const int64_t swept = cache_for(expand({axes}, {}).at(0)).bytes;
  EXPECT_EQ(swept, (8192 + 256 + 16 + 16) * 4096);
  EXPECT_EQ(bytes_by_item(node_of("llama-4-scout", axes), {256, 1})["kv_local"], 36 * swept);
}

TEST(NodeMemory, ItemsFollowTheNodesLayers) {
  const Grid axes{{"prompt", {"8192"}}};
  // Of layers 0..12, 5 and 11 are global. A token takes 8 KiB, and a cache has one void page.
  auto first = bytes_by_item(node_of("gemma-3-27b", axes, {.layers = {0, 13}}), {256, 2});
  EXPECT_EQ(first["kv_global"], 2 * (2 * 8192 + 16) * 8192);
  EXPECT_EQ(first["kv_local"], 11 * (2 * (1024 + 256 + 16) + 16) * 8192);
  EXPECT_EQ(first["logits"], 0);
  EXPECT_EQ(first["scores"], 0);

  const NodeOptions options{.layers = {60}, .weights = Bytes{5}, .unfused = true};
  auto last = bytes_by_item(node_of("gemma-3-27b", axes, options), {256, 2});
  EXPECT_EQ(last["kv_global"], 0);
  EXPECT_EQ(last["weights"], 5);
  EXPECT_EQ(last["logits"], 2 * 256 * 262208 * 4);
  EXPECT_EQ(last["scores"], 2 * 32 * 256 * (1023 + 256) * 4);
  EXPECT_THROWS(BadInput, node_of("gpt-oss", axes, {.layers = {8, 25}}), "model's 0:24");
}

TEST(NodeMemory, LatentLayersAndTheirIndexersAreGlobal) {
  const Grid axes{{"prompt", {"32768"}}};
  auto sparse = bytes_by_item(node_of("deepseek-v3.2", axes), {256, 2});
  EXPECT_EQ(sparse["kv_global"], int64_t{61} * ((2 * 32768 + 16) * 1152 + 2 * 32768 * 256));
  EXPECT_EQ(sparse["kv_local"], 0);

  auto pooled = bytes_by_item(node_of("deepseek-v4", axes), {256, 1});
  EXPECT_EQ(pooled["kv_local"], 43 * (128 + 256 + 16 + 16) * 1024);
  EXPECT_EQ(pooled["kv_global"], 21 * 8192 * (1024 + 256) + 20 * 256 * 1024);
}

TEST(NodeMemory, AKernelWithoutAFeatureChangesWhatIsTimedAndNotWhatIsCached) {
  const ChecksumKernel plain;
  const Node node(plain, load_model("deepseek-v3.2"), {}, {});
  EXPECT_EQ(node.point().layer.head_dim, 576);
  EXPECT_EQ(node.groups({}).at(0).point.layer.head_dim, 192);
  EXPECT_THAT(node.notes(), testing::Contains(HasSubstr("expanded form")));
}

TEST(NodeMemory, RecurrentLayersHaveAStateAndNoCache) {
  const Grid axes{{"prompt", {"32768"}}};
  auto bytes = bytes_by_item(node_of("qwen3.5", axes), {256, 3});
  EXPECT_EQ(bytes["kv_global"], int64_t{16} * (3 * 32768 + 16) * 4096);
  EXPECT_EQ(bytes["state"], 48 * 3 * (48 * 128 * 128 * 4 + (2 * 16 + 48) * 128 * 4 * 2));

  const Node first_three = node_of("qwen3.5", axes, {.layers = {0, 3}});
  EXPECT_EQ(bytes_by_item(first_three, {256, 1})["kv_global"], 0);
  EXPECT_THROWS(Unsupported, tune(tuned_cpu_kernel(), first_three, {.memory = {int64_t{64} << 30}}),
                "no attention to time");
}

TEST(NodeMemory, LayersThatShareACacheAddNone) {
  const Model model = parse_model_config(R"({"model_type": "gemma3n_text", "num_hidden_layers": 35,
      "hidden_size": 64, "num_attention_heads": 8, "vocab_size": 9})");
  auto bytes = bytes_by_item({tuned_cpu_kernel(), model, {{"prompt", "4096"}}, {}}, {16, 1});
  EXPECT_EQ(bytes["kv_global"], 4 * (4096 + 16) * 2048);
  EXPECT_EQ(bytes["kv_local"], 16 * (512 + 16 + 16 + 16) * 2048);
}

TEST(NodeMemory, OnlySomeLayersMayHaveExperts) {
  const Model maverick = parse_model_config(R"({"model_type": "llama4_text", "hidden_size": 5120,
      "num_hidden_layers": 48, "vocab_size": 202048, "intermediate_size": 8192,
      "intermediate_size_mlp": 16384, "num_local_experts": 128, "interleave_moe_layer_step": 2})");
  EXPECT_NEAR(Node(tuned_cpu_kernel(), maverick, {}, {}).parameters(), 400e9, 2e9);
}

TEST(NodeMemory, PredictsTheCacheAndTheWorkspaceOfARealRun) {
  const Grid axes{{"prompt", {"1000"}}, {"decode", {"2"}},   {"window", {"400"}},
                  {"q_heads", {"2"}},   {"kv_heads", {"1"}}, {"head_dim", {"16"}}};
  const Node node = node_of("gpt-oss", axes);
  auto predicted = bytes_by_item(node, {96, 2});
  int64_t workspace = 0;
  for (const LayerGroup& group : node.groups({96, 2})) {
    const Point& point = group.point;
    Executor executor(tuned_cpu_kernel(), point.layer, point.run, point.capacity());
    const SeededTokens tokens(point.layer, 0);
    const auto run = [&](std::span<const Work> step) {
      executor.run(step, tokens, [&](StagedStep& staged, const Output& /*output*/) {
        workspace = std::max(workspace, staged.plan().workspace_bytes());
      });
    };
    for_each_step(point.layer.spec, std::vector<Job>{{0, 1000, 0, 1000}, {1, 1000, 0, 1000}}, 96,
                  run);
    for (const int64_t at : {1000, 1001}) run(std::vector<Work>{{0, 1, at, 1}, {1, 1, at, 1}});
    const int64_t kv = predicted[point.layer.spec.window ? "kv_local" : "kv_global"];
    EXPECT_EQ(kv, 12 * executor.storage().geometry().bytes);
    EXPECT_NEAR(12 * executor.pages().peak().pages * 1024, kv, 0.05 * kv);
  }
  EXPECT_EQ(predicted["workspace"], workspace);
}

TEST(Tune, LargestChunkAndBatchAreTheLastThatFit) {
  const Node node = node_of("mistral-7b", {{"prompt", {"32768"}}}, {.unfused = true});
  const int64_t budget = int64_t{16} << 30;
  const Advice advice = tune(tuned_cpu_kernel(), node, {.memory = {budget}, .memory_only = true});
  EXPECT_TRUE(node.fits({advice.largest_chunk, 1}, budget));
  EXPECT_FALSE(node.fits({advice.largest_chunk + 1, 1}, budget));
  for (const Candidate& each : advice.candidates) {
    EXPECT_TRUE(node.fits({each.chunk, each.largest_batch}, budget));
    EXPECT_FALSE(node.fits({each.chunk, each.largest_batch + 1}, budget));
  }
  EXPECT_EQ(advice.recommended.value().chunk, advice.largest_chunk);
}

TEST(Tune, ChoosesTheSmallestChunkThatIsSurelyNearTheBest) {
  std::vector<Candidate> candidates{{.chunk = 8},
                                    {.chunk = 16, .slowdown = Slowdown{1.03, 1.01, 1.05}},
                                    {.chunk = 32, .slowdown = Slowdown{1.01, 0.9, 1.12}},
                                    {.chunk = 64, .slowdown = Slowdown{1.01, 0.98, 1.04}},
                                    {.chunk = 128, .slowdown = Slowdown{}}};
  EXPECT_EQ(choose_chunk(candidates)->chunk, 64);
  candidates.resize(1);
  EXPECT_EQ(choose_chunk(candidates), nullptr);
}

TEST(Tune, RanksOnlyTheChunksThatKeepTheLimitOnStalls) {
  const Node node =
      node_of("mistral-7b", {{"prompt", {"8"}}, {"q_heads", {"2"}}, {"kv_heads", {"1"}}}, {});
  const Advice advice = tune(tuned_cpu_kernel(), node,
                             {.memory = {int64_t{64} << 30},
                              .chunks = {1, 2, 8},
                              .max_stall = Duration{5000},
                              .cost = {Duration{1000}, Duration{1000}}});
  EXPECT_EQ(advice.recommended.value().chunk, 2);
  EXPECT_NEAR(advice.candidates[0].slowdown.value().estimate, 16.0 / 12, 0.01);
  EXPECT_FALSE(advice.candidates[2].slowdown);
}

TEST(Tune, TheStallIsThatOfTheLongestStepAndNotOfTheLast) {
  const Node node = node_of(
      "mistral-7b",
      {{"prompt", {"1040"}}, {"local_block", {"1024"}}, {"q_heads", {"2"}}, {"kv_heads", {"1"}}},
      {});
  const PrefillSpeed speed =
      tune(tuned_cpu_kernel(), node,
           {.memory = {int64_t{64} << 30}, .chunks = {16}, .measure = {.repeats = 1}})
          .candidates.at(0)
          .speed.value();
  // Both figures come from the same timing, so their ratio is one of work.
  EXPECT_GE(speed.stall_seconds, 16 / speed.tokens_per_s);
}

TEST(TuneCommand, TimesAConfigsModelAndMarksItsEstimates) {
  const ScratchFolder folder;
  folder.write("config.json", R"({"num_attention_heads": 2, "hidden_size": 32, "vocab_size": 100,
                                  "num_hidden_layers": 2})");
  const std::string command = "tune --model config.json --memory 1GiB --prompt 40 ";
  const CommandResult result = run_attnlab(folder, command + "--weights 1MB -o out.csv");
  EXPECT_EQ(result.status, 0) << result.err;
  EXPECT_THAT(result.out, HasSubstr("Largest chunk that fits: 40"));
  EXPECT_THAT(result.out, HasSubstr("Times are attention only"));
  EXPECT_THAT(result.out, testing::ContainsRegex("weights .* 1000000 +given"));
  EXPECT_THAT(result.out, testing::ContainsRegex("logits [^\n]* estimated"));
  EXPECT_EQ(std::ranges::count(folder.read("out.csv"), '\n'), 4);

  const CommandResult stalled = run_attnlab(folder, command + "--step-cost 1s --max-stall 5ms");
  EXPECT_EQ(stalled.status, 3);
  EXPECT_THAT(stalled.err, HasSubstr("nothing keeps the limit of 5 ms"));
}

TEST(TuneCommand, CallsNothingExactThatAKeyWhichItDoesNotKnowMayChange) {
  const ScratchFolder folder;
  const auto tune_with = [&](const std::string& pairs) {
    folder.write("config.json",
                 R"({"n_head": 2, "n_embd": 32, "vocab_size": 9, "n_layer": 2)" + pairs + "}");
    return run_attnlab(folder, "tune --model config.json --memory 1GiB --prompt 40 --memory-only");
  };
  EXPECT_THAT(tune_with("").out, testing::ContainsRegex("kv_global [^\n]* exact"));
  const CommandResult result = tune_with(R"(, "kv_reuse_factor": 2)");
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(result.err, HasSubstr("not understood: kv_reuse_factor"));
  EXPECT_THAT(result.out, testing::Not(HasSubstr("exact")));
}

TEST(TuneCommand, SaysByHowMuchNothingFits) {
  const int64_t needed = total_bytes(node_of("llama-3-8b", {{"prompt", {"4096"}}}).itemise({1, 1}));
  const CommandResult result = run_attnlab(
      {}, fmt::format("tune --model llama-3-8b --prompt 4096 --memory {}", needed - 3072));
  EXPECT_EQ(result.status, 3);
  EXPECT_THAT(result.err, HasSubstr("needs 3.0 KiB (3072 bytes) more"));
}

}  // namespace
}  // namespace attnlab

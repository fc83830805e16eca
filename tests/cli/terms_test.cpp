// Latent caches, lists, extra keys, trees, spans and formats, through the command.
#include <set>

#include "core/formats/case_file.h"
#include "tests/support/assertions.h"
#include "tests/support/cells.h"
#include "tests/support/command.h"

namespace attnlab {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Numbers = std::vector<double>;

class LaterTerms : public testing::Test {
 protected:
  CommandResult run(const std::string& arguments) { return run_attnlab(folder, arguments); }

  Numbers attend(const std::string& arguments) {
    write_safetensors(folder / "case.safetensors", file);
    const CommandResult result =
        run("attend case.safetensors -o case.out.safetensors " + arguments);
    EXPECT_EQ(result.status, 0) << result.err;
    return read_safetensors(folder / "case.out.safetensors").tensors.at("out").values();
  }

  std::vector<std::string> swept(const std::string& arguments, const std::string& column) {
    const CommandResult result = run("sweep --repeats 1 --verify full " + arguments);
    EXPECT_EQ(result.status, 0) << result.err;
    std::vector<std::string> cells;
    for (const Row& row : parse_results(result.out)) {
      EXPECT_EQ(cell(row, "status"), "ok") << cell(row, "reason");
      if (cell(row, "phase") != "append") cells.push_back(cell(row, column));
    }
    return cells;
  }

  ScratchFolder folder;
  /// One query of zeros, so that its output is the mean of the first channels that it sees.
  TensorFile file{{{"q", {DType::f32, {1, 1, 2}}},
                   {"k", {DType::f32, {4, 1, 2}, Numbers{1, 0, 2, 0, 4, 0, 8, 0}}}}};
};

TEST_F(LaterTerms, AttendTakesALatentCaseWithListsOfBlocks) {
  file.tensors["indices"] = {DType::i32, {1, 1, 2}, Numbers{-1, 1}};
  for (const std::string kernel : {"reference", "cpu"}) {
    const std::string flags = "--latent --v-dim 1 --kernel " + kernel;
    EXPECT_THAT(attend(flags), ElementsAre(2));
    EXPECT_THAT(attend(flags + " --index-block 2"), ElementsAre(6));
  }
  EXPECT_EQ(run("check case.safetensors --latent --v-dim 1 --index-block 2").status, 0);
  EXPECT_EQ(run("check case.safetensors --latent --v-dim 1").status, 1);
}

TEST_F(LaterTerms, ExtraKeysJoinTheSoftmaxThoughAWindowHidesOthers) {
  file.tensors["extra_keys"] = {DType::f32, {2, 1, 2}, Numbers{100, 0, 200, 0}};
  file.tensors["extra_indices"] = {DType::i64, {1, 1}, Numbers{0}};
  for (const std::string kernel : {"reference", "cpu"})
    EXPECT_THAT(attend("--latent --v-dim 1 --window 1 --kernel " + kernel), ElementsAre(54));
}

TEST_F(LaterTerms, TheOracleReadsWhatAFormatStores) {
  file.tensors["q"] = {DType::f32, {1, 1, 4}};
  file.tensors["k"] = file.tensors["v"] = {DType::f32, {1, 1, 4}, Numbers{127, 0.4, 0.6, -5}};
  EXPECT_THAT(attend("--kv-dtype int8_per_token"), ElementsAre(127, 0, 1, -5));
  EXPECT_THAT(run("attend case.safetensors -o x --kv-dtype q8_0").err,
              HasSubstr("do not divide a dim of 4"));
}

TEST_F(LaterTerms, AMaskIsNotJudgedWithoutTheTreeBesideIt) {
  write_safetensors(folder / "mask.safetensors",
                    {{{"mask", {DType::boolean, {2, 2}, Numbers{1, 0, 1, 1}}},
                      {"parents", {DType::i32, {2}, Numbers{-1, -1}}}}});
  EXPECT_THAT(run("check --mask mask.safetensors").err, HasSubstr("it has parents"));
}

TEST_F(LaterTerms, ASweepCountsOnlyTheListedKeysAndALatentOneOnce) {
  EXPECT_THAT(swept("--q-heads 4 --kv-heads 1 --head-dim 96 --latent --v-dim 64 --decode 1 "
                    "--context 100,1000 --top-k 16 --kv-dtype q8_0",
                    "kv_bytes"),
              ElementsAre(to_text(16 * 3 * 34), to_text(16 * 3 * 34)));
}

TEST_F(LaterTerms, ASweepVerifiesTreesSpansAndExtraKeys) {
  for (const std::string term : {"--tree 2", "--span 8", "--extra-ratio 4 --extra-top-k 5"}) {
    EXPECT_THAT(swept("--q-heads 4 --kv-heads 2 --context 40 --prompt 20 --batch 2 " + term,
                      "rows_checked"),
                ElementsAre("40"));
  }
}

TEST_F(LaterTerms, APluginGetsThemAllThroughItsInterface) {
  const CommandResult result =
      run("check --plugin " LISTED_PLUGIN " --level quick --index-block 1 --fail-on incomplete");
  EXPECT_EQ(result.status, 0) << result.out << result.err;
}

TEST_F(LaterTerms, ExportedCasesKeepThem) {
  ASSERT_EQ(run("check --export cases --level quick --max-len 20 --features "
                "latent,indices,extra_keys,tree,spans --kv-dtype q8_0")
                .status,
            0);
  std::set<std::string> names;
  const std::filesystem::directory_iterator listing(folder / "cases");
  for (const Path& path : std::vector<Path>(begin(listing), end(listing))) {
    if (path.extension() != ".safetensors") continue;
    const TensorFile exported = read_safetensors(path);
    for (const auto& [name, tensor] : exported.tensors) names.insert(name);
    for (const auto& [name, value] : exported.metadata) names.insert(name);
    run(fmt::format("attend {0}.safetensors --kernel cpu -o {0}.out.safetensors",
                    "cases/" + path.stem().string()));
  }
  EXPECT_THAT(names, testing::IsSupersetOf(
                         {"latent", "indices", "extra_keys", "parents", "spans", "kv_dtype"}));
  const CommandResult result = run("check cases --fail-on skipped");
  EXPECT_EQ(result.status, 0) << result.out << result.err;
}

}  // namespace
}  // namespace attnlab

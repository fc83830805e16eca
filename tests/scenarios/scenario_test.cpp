#include "scenarios/scenario.h"

#include "tests/support/assertions.h"
#include "tests/support/scratch_folder.h"

namespace attnlab {
namespace {

using testing::ElementsAre;

std::vector<Point> points_in(const std::string& text, const Grid& flags = {}) {
  return expand(parse_scenario(text, "test.toml").grids, flags);
}

/// Each point's values of these axes, as "a/b/c".
std::vector<std::string> resolved(const std::vector<Point>& points,
                                  const std::vector<std::string>& names) {
  std::vector<std::string> lines;
  for (const Point& point : points) {
    std::vector<std::string> values;
    values.reserve(names.size());
    for (const std::string& name : names) values.push_back(to_settings(point).at(name));
    lines.push_back(join(values, "/"));
  }
  return lines;
}

TEST(Scenario, DefaultsAreTheDocumentedOnes) {
  EXPECT_THAT(resolved(points_in(""), {"batch", "chunk", "q_heads", "kv_heads", "head_dim",
                                       "window", "dtype", "cache", "layout", "page_size"}),
              ElementsAre("1/512/32/8/128/none/bf16/paged/nhd/16"));
}

TEST(Scenario, OneLengthSetsTheOthersToZero) {
  const std::vector<std::string> lengths{"context", "prompt", "decode"};
  EXPECT_THAT(resolved(points_in(""), lengths), ElementsAre("0/2048/16"));
  EXPECT_THAT(resolved(points_in("decode = 3"), lengths), ElementsAre("0/0/3"));
}

TEST(Scenario, ListsAndCommaStringsAreCrossed) {
  EXPECT_THAT(
      resolved(points_in("page-size = '1, 2'\nwindow = [8, 'none']"), {"window", "page_size"}),
      ElementsAre("8/1", "8/2", "none/1", "none/2"));
}

TEST(Scenario, FlagsWinOverPartsOverTheTopLevelOverTheModel) {
  const std::string text =
      "model = 'mistral-7b'\nkv_heads = 4\nchunk = 1\n[[sweep]]\n[[sweep]]\nchunk = 2\nbatch = 9";
  EXPECT_THAT(
      resolved(points_in(text, {{"batch", {"3"}}}), {"window", "kv_heads", "chunk", "batch"}),
      ElementsAre("4096/4/1/3", "4096/4/2/3"));
}

TEST(Scenario, DependentAxesFollow) {
  EXPECT_THAT(resolved(points_in("head_dim = 64\ndtype = 'f16'\nk_strides = '9000:512:64'"),
                       {"v_dim", "kv_dtype", "layout", "v_strides", "scale"}),
              ElementsAre("64/f16/custom/9000:512:64/0.125"));
}

TEST(Scenario, StridesApplyToTheCustomPointsAlone) {
  EXPECT_THAT(
      resolved(points_in("layout = 'hnd,custom'\nk_strides = '20000:1024:128'"), {"k_strides"}),
      ElementsAre("16384:128:2048", "20000:1024:128"));
}

TEST(Scenario, AlibiSlopesAreTheUsualSeries) {
  EXPECT_THAT(points_in("q_heads = 6\nkv_heads = 6\nalibi = true")[0].layer.alibi_slopes,
              ElementsAre(0.25, 0.0625, 0.015625, 0.00390625, 0.5, 0.125));
}

TEST(Scenario, ByteOrderMarkAndCrlfChangeNothing) {
  EXPECT_THAT(resolved(points_in("\xef\xbb\xbf# note\r\n\r\nchunk = [1,\r\n 2,]\r\n"), {"chunk"}),
              ElementsAre("1", "2"));
}

TEST(Scenario, ModelPathsStartAtTheScenariosFolder) {
  const ScratchFolder folder;
  folder.write("tiny.json", R"({"n_head": 3, "n_embd": 12})");
  const Scenario scenario = load_scenario(folder.write("s.toml", "model = 'tiny.json'"));
  EXPECT_THAT(resolved(expand(scenario.grids, {}), {"q_heads", "head_dim"}), ElementsAre("3/4"));
}

TEST(Scenario, ErrorsNameTheLineAndTheCause) {
  EXPECT_THROWS(BadInput, points_in("\n[[sweep]]\nchunk_size = 4"),
                "test.toml:3: unknown key 'chunk_size'; did you mean 'chunk'?");
  EXPECT_THROWS(BadInput, points_in("chunk = 1.5"),
                "test.toml:1: chunk: expected a whole number, got '1.5'");
  EXPECT_THROWS(BadInput, points_in("chunk = []"), "chunk has no values");
  EXPECT_THROWS(BadInput, points_in("page_size = 1\npage-size = 2"), "page_size is given twice");
  EXPECT_THROWS(BadInput, points_in("[sweep]\nchunk = 1"), "[[sweep]]");
}

TEST(Scenario, RefusesTooManyPointsAndTooLargeAFile) {
  const std::vector<std::string> many(400, "1");
  EXPECT_THROWS(BadInput, points_in("", {{"chunk", many}, {"batch", many}}), "160000 points");
  const ScratchFolder folder;
  EXPECT_THROWS(BadInput,
                load_scenario(folder.write("s.toml", std::string(max_scenario_bytes + 1, '#'))),
                "too large");
}

TEST(Scenario, EmptyFileIsRefused) {
  const ScratchFolder folder;
  EXPECT_THROWS(BadInput, load_scenario(folder.write("s.toml", "")), "sets no axes");
}

TEST(Scenario, EveryShippedOneIsValid) {
  ASSERT_GE(shipped_scenarios().size(), 5);
  for (const ShippedScenario& shipped : shipped_scenarios()) {
    const Scenario scenario = load_scenario(shipped.name);
    EXPECT_NE(scenario.description, "");
    EXPECT_GT(expand(scenario.grids, {}).size(), 1) << shipped.name;
  }
}

}  // namespace
}  // namespace attnlab

#include "core/attention/terms.h"

#include <bit>
#include <set>

#include "core/formats/case_file.h"
#include "core/run/plugin_spec.h"
#include "tests/support/assertions.h"

namespace attnlab {
namespace {

TEST(Features, AllKeepsItsReleasedMeaning) {
  EXPECT_EQ(join(feature_names(parse_features("all")), " "),
            "window sink_tokens non_causal prefix lookahead local_block softcap alibi sink_logits "
            "mask bias v_dim q_offset empty_rows kv_dtype batch_invariant lse");
}

TEST(Features, EachBitHasANameOfItsOwn) {
  const std::vector<std::string> names = feature_names(known_features());
  EXPECT_EQ(std::set(names.begin(), names.end()).size(), std::popcount(known_features()));
}

TEST(Terms, AnExampleNeedsTheFeatureOfItsTermUntilThatIsTurnedOff) {
  for (const ScalarTerm& row : scalar_terms()) {
    for (const std::string& example : row.examples) {
      SCOPED_TRACE(row.term.name);
      Layer layer;
      row.turn_on(layer, example);
      validate(layer);
      EXPECT_TRUE(row.is_on(layer));
      EXPECT_EQ(features_of(layer) & row.term.feature, row.term.feature);
      row.turn_off(layer);
      EXPECT_FALSE(row.is_on(layer));
      // The scales share their feature with the dtype that they need.
      const bool shared =
          !row.needs.name.empty() && scalar_term(row.needs.name).term.feature == row.term.feature;
      EXPECT_EQ(features_of(layer) & row.term.feature, shared ? row.term.feature : 0);
    }
  }
}

TEST(Terms, EveryExampleSurvivesACaseFileAndThePluginInterface) {
  for (const ScalarTerm& row : scalar_terms()) {
    for (const std::string& example : row.examples) {
      Layer layer;
      row.turn_on(layer, example);
      const Spec& spec = layer.spec;
      SCOPED_TRACE(row.term.name);
      EXPECT_EQ(to_case(to_tensor_file(random_case({.spec = spec}, {{1, 1}}, 0))).layer.spec, spec);
      attnlab_problem problem{};
      write_spec(spec, problem);
      Spec read = read_spec(problem);
      read.scale = spec.scale;
      EXPECT_EQ(read, spec);
    }
  }
}

TEST(Terms, SinkTokensWithoutAWindowNeedNoFeature) {
  EXPECT_EQ(features_of({.spec = {.sink_tokens = 4}}), 0);
}

TEST(Terms, AValueOutOfRangeIsNamed) {
  EXPECT_THROWS(BadInput, validate(Spec{.window = 0}),
                "window must be at least 1, got 0: it counts");
  EXPECT_THROWS(BadInput, validate(Spec{.prefix = -1}), "prefix must be at least 0, got -1");
  EXPECT_THROWS(BadInput, validate(Spec{.local_block = INT64_MAX}), "local_block is too large");
  EXPECT_THROWS(BadInput, validate(Spec{.softcap = 0}), "softcap must be positive, got 0");
  EXPECT_THROWS(BadInput, validate(Spec{.scale = 1e39}), "scale must be a finite float32");
  const Layer layer{.q_heads = 1, .kv_heads = 1, .alibi_slopes = {-INFINITY}};
  EXPECT_THROWS(BadInput, validate(layer), "each of alibi_slopes must be a finite");
}

}  // namespace
}  // namespace attnlab

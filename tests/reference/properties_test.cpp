#include <atomic>
#include <numeric>

#include "check/suite/plain_cache.h"
#include "reference/expected.h"
#include "tests/support/assertions.h"

namespace attnlab {
namespace {

auto same_as(const std::vector<double>& values) {
  return testing::Pointwise(testing::DoubleNear(1e-12), values);
}

Layer exact_layer(const Spec& spec) {
  return {4, 2, 5, 3, DType::f64, DType::f64, 1, 1, spec, {0.5, 0.1, 0, 1}};
}

TEST(OracleProperties, ChunkedIsWhole) {
  for (const Spec& spec :
       {Spec{.window = 7, .sink_tokens = 2}, Spec{.prefix = 20},
        Spec{.causal = false, .lookahead = 4}, Spec{.causal = false, .local_block = 8}}) {
    const Case item = random_case(exact_layer(spec), {{90, 100}}, 1);
    PlainCache cache(item.layer);
    std::vector<double> chunked;
    for_each_step(spec, std::vector<Job>{{0, 100, 10, 90}}, 6, [&](std::span<const Work> step) {
      const Expected part = cache.run(step, CaseTokens(item))[0];
      chunked.insert(chunked.end(), part.out.begin(), part.out.end());
    });
    EXPECT_THAT(chunked, same_as(expect(item).out));
  }
}

TEST(OracleProperties, BatchedIsAlone) {
  const Case batch = random_case(exact_layer({.window = 9}), {{4, 30}, {0, 5}, {6, 11}}, 2);
  const Case alone{
      batch.layer, {{6, 11}}, batch.q.rows(4, 6), batch.k.rows(35, 11), batch.v.rows(35, 11)};
  const Tensor out(DType::f64, {10, 4, 3}, expect(batch).out);
  EXPECT_THAT(out.rows(4, 6).values(), same_as(expect(alone).out));
}

TEST(OracleProperties, WindowPastTheLengthIsCausal) {
  const auto out = [](const Spec& spec) {
    return expect(random_case(exact_layer(spec), {{20, 20}}, 3)).out;
  };
  EXPECT_EQ(out({.window = 20}), out({}));
  EXPECT_NE(out({.window = 19}), out({}));
}

TEST(OracleProperties, SplitAndMergedIsWhole) {
  Case item = random_case(exact_layer({}), {{10, 12}}, 4);
  const Expected whole = expect(item);
  std::vector<double> out;
  std::vector<double> lse;
  for (const int64_t part : {0, 1, 2}) {
    std::vector<double> in_part(10 * 12);
    for (size_t i = 0; i < in_part.size(); ++i)
      in_part[i] = static_cast<int64_t>(i % 12) / 4 == part ? 1 : 0;
    item.mask = Tensor(DType::boolean, {10, 1, 12}, in_part);
    const Expected partial = expect(item);
    out.insert(out.end(), partial.out.begin(), partial.out.end());
    lse.insert(lse.end(), partial.lse.begin(), partial.lse.end());
  }
  const Expected merged = expect_merge({DType::f64, {3, 40, 3}, out}, {DType::f64, {3, 40}, lse});
  EXPECT_THAT(merged.out, same_as(whole.out));
  EXPECT_THAT(merged.lse, same_as(whole.lse));
}

TEST(OracleProperties, HoldsOneBlockOfRowsAtATime) {
  // A single block would read each key once; blocks of a few rows read their own windows only,
  // once for the result and once for its bound.
  const Layer layer{1, 1, 1, 1, DType::f64, DType::f64, 1, 1, {.window = 2}};
  std::atomic<int64_t> keys_read = 0;
  const auto zero = [](int64_t, int64_t, std::span<double> vector) { vector[0] = 0; };
  const auto own_position = [&](int64_t position, int64_t, std::span<double> vector) {
    vector[0] = static_cast<double>(position);
    ++keys_read;
  };
  std::vector<int64_t> positions(1280);
  std::iota(positions.begin(), positions.end(), 720);
  EXPECT_EQ(expect(layer, {2000, zero, zero, own_position}, positions).out.back(), 1998.5);
  EXPECT_EQ(keys_read, 2 * 10 * (128 + 1));
}

}  // namespace
}  // namespace attnlab

#include "core/formats/dump.h"

#include <numeric>

#include "tests/support/assertions.h"
#include "tests/support/scratch_folder.h"

namespace attnlab {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// 0, 1, 2 and so on, so that each value tells where it lay.
Tensor counting(const Shape& shape) {
  std::vector<double> values(bytes_of(DType::u8, shape));
  std::iota(values.begin(), values.end(), 0);
  return {DType::f32, shape, values};
}

Tensor integers(const Shape& shape, const std::vector<double>& values, DType dtype = DType::i64) {
  return {dtype, shape, values};
}

TensorFile dump_file(const Shape& q, const Shape& k, std::map<std::string, Tensor> others = {}) {
  others.insert({{"q", counting(q)}, {"k", counting(k)}, {"v", counting(k)}});
  return {std::move(others)};
}

const auto was_heads_first = ElementsAre(0, 3, 1, 4, 2, 5);  // 2 heads of 3 tokens
const auto was_tokens_first = ElementsAre(0, 1, 2, 3, 4, 5);

TEST(DumpAxes, FollowFromTheShapesWhereOnlyOneOrderFits) {
  for (const auto& [q, k] :
       {std::pair<Shape, Shape>{{1, 2, 3, 1}, {1, 2, 5, 1}}, {{2, 3, 1}, {2, 5, 1}}}) {
    const Dump dump = to_dump(dump_file(q, k, {{"out", counting(q)}}));
    EXPECT_THAT(dump.item.q.values(), was_heads_first);
    EXPECT_THAT(dump.item.out->values(), was_heads_first);
    EXPECT_THAT(dump.item.v.values(), ElementsAre(0, 5, 1, 6, 2, 7, 3, 8, 4, 9));
    EXPECT_THAT(dump.notes, ElementsAre(HasSubstr("hsd (2 heads, 3 queries and 5 keys)")));
  }
  EXPECT_THAT(to_dump(dump_file({1, 3, 2, 1}, {1, 5, 2, 1})).item.q.values(), was_tokens_first);
}

TEST(DumpAxes, ThatFitBothWaysNeedTheFlagOrMetadataOrAnotherTensor) {
  TensorFile file = dump_file({1, 2, 3, 1}, {1, 2, 3, 1});
  EXPECT_THROWS(BadInput, to_dump(file),
                "ambiguous: give --axes bhsd for 2 heads, 3 queries and 3 keys, or --axes bshd for "
                "3 heads, 2 queries and 2 keys");
  EXPECT_THAT(to_dump(file, {{"axes", "BHSD"}}).item.k.values(), was_heads_first);
  file.metadata["axes"] = "bhsd";
  EXPECT_EQ(to_dump(file).item.layer.q_heads, 2);
  EXPECT_EQ(to_dump(file, {{"axes", "bshd"}}).item.layer.q_heads, 3);
  file.metadata.clear();
  file.tensors["sink_logits"] = counting({1, 2, 1, 1});
  EXPECT_THAT(to_dump(file).item.q.values(), was_heads_first);
  for (const char* order : {"bhds", "bhhd", "nhwc", "", "mask=bhsd"})
    EXPECT_THROWS(BadInput, to_dump(file, {{"axes", order}}), "--axes: expected an order");
}

TEST(DumpAxes, ACasesOwnHoldForThreeAxesWithANoteIfTheyLookSwapped) {
  const Dump dump = to_dump(dump_file({2, 3, 1}, {2, 3, 1}));
  EXPECT_EQ(dump.item.layer.q_heads, 3);
  EXPECT_THAT(dump.notes, ElementsAre(HasSubstr("--axes hsd makes it 2 heads, 3 queries")));
  EXPECT_THAT(to_dump(dump_file({3, 2, 1}, {3, 2, 1})).notes, ElementsAre());
  EXPECT_THAT(to_dump(dump_file({2, 3, 1}, {2, 3, 1}), {{"axes", "hsd"}}).item.q.values(),
              was_heads_first);
}

TEST(DumpAxes, ABatchIsLaidEndToEndWithoutItsPadding) {
  TensorFile file = dump_file({2, 2, 1, 1}, {2, 1, 3, 1}, {{"bias", counting({2, 1, 1, 3})}});
  Case item = to_dump(file, {{"axes", "bhsd"}}).item;
  ASSERT_EQ(item.sequences.size(), 2);
  EXPECT_EQ(item.sequences[1].q_offset, 2);
  file.tensors["kv_lens"] = integers({2}, {1, 2});
  item = to_dump(file, {{"axes", "bhsd"}}).item;
  EXPECT_THAT(item.k.values(), ElementsAre(0, 3, 4));
  EXPECT_THAT(item.bias->values(), ElementsAre(0, 1, 3, 4));
  file.tensors["kv_lens"] = integers({2}, {4, 2});
  EXPECT_THROWS(BadInput, to_dump(file, {{"axes", "bhsd"}}), "expected 2 lengths of at most 3");
  EXPECT_THAT(to_dump(dump_file({3, 2, 1, 1}, {3, 2, 1, 1}), {{"axes", "sbhd"}}).item.q.values(),
              ElementsAre(0, 2, 4, 1, 3, 5));
}

TEST(DumpAxes, APagedCacheMayHaveItsHeadsFirst) {
  const TensorFile file{{{"q", counting({1, 2, 1})},
                         {"k_cache", counting({1, 2, 3, 1})},
                         {"v_cache", counting({1, 2, 3, 1})},
                         {"kv_lens", integers({}, {3})},
                         {"page_table", integers({1, 1}, {0}, DType::u32)}}};
  EXPECT_THAT(to_dump(file, {{"axes", "k_cache=bhsd"}}).item.v.values(), was_heads_first);
}

TEST(DumpAxes, ResultsHaveTheOrderThatTheirShapeShows) {
  const auto read = [](const char* name, const Shape& shape, const Shape& q = {1, 2, 3, 1}) {
    const Shape k = q.size() == 4 ? Shape{1, 2, 5, 1} : Shape{5, 2, 1};
    const Case item = to_dump(dump_file(q, k, {{name, counting(shape)}})).item;
    return (item.out ? item.out : item.lse)->values();
  };
  for (const Shape& shape : {Shape{1, 3, 2, 1}, {3, 2, 1}, {1, 3, 2}, {3, 2}}) {
    EXPECT_THAT(read("out", shape), was_tokens_first) << format_shape(shape);
    EXPECT_THAT(read("lse", shape), was_tokens_first) << format_shape(shape);
  }
  for (const Shape& shape : {Shape{2, 3}, {1, 2, 3}, {1, 2, 3, 1}}) {
    EXPECT_THAT(read("lse", shape), was_heads_first) << format_shape(shape);
    EXPECT_THAT(read("lse", shape, {3, 2, 1}), was_heads_first) << format_shape(shape);
  }
  EXPECT_THROWS(BadInput, read("lse", {1, 2, 4}), "does not fit 2 heads, 3 queries and 5 keys");
}

TEST(DumpAxes, ResultsWithAsManyHeadsAsTokensNeedTheFlag) {
  TensorFile file = dump_file({1, 2, 2, 1}, {1, 2, 5, 1}, {{"out", counting({1, 2, 2, 1})}});
  EXPECT_THROWS(BadInput, to_dump(file), "give --axes out=bshd or out=bhsd");
  EXPECT_THAT(to_dump(file, {{"axes", "bhsd"}}).item.out->values(), ElementsAre(0, 2, 1, 3));
  EXPECT_THAT(to_dump(file, {{"axes", "bhsd,out=bshd"}}).item.out->values(),
              ElementsAre(0, 1, 2, 3));
  file.tensors["lse"] = counting({1, 2, 2});
  EXPECT_THROWS(BadInput, to_dump(file, {{"axes", "bhsd"}}), "bhsd,lse=bsh or bhsd,lse=bhs");
  EXPECT_THAT(to_dump(file, {{"axes", "bhsd,lse=bhs"}}).item.lse->values(),
              ElementsAre(0, 2, 1, 3));
}

TEST(DumpMask, HasAnyIntegerDtypeAndBroadcasts) {
  const ScratchFolder folder;
  for (const DType dtype : {DType::boolean, DType::u8, DType::i8, DType::i16, DType::u16,
                            DType::i32, DType::u32, DType::i64, DType::u64}) {
    for (const Shape& shape : {Shape{2, 3}, {2, 1, 3}, {1, 2, 3}, {1, 1, 2, 3}}) {
      const Tensor mask = integers(shape, {1, 0, 0, 0, 1, 1}, dtype);
      write_safetensors(folder / "dump", dump_file({2, 4, 1}, {3, 1, 1}, {{"mask", mask}}));
      EXPECT_EQ(read_dump(folder / "dump").item.mask,
                integers({2, 1, 3}, {1, 0, 0, 0, 1, 1}, DType::boolean));
    }
  }
}

TEST(DumpMask, ThatCouldMeanTwoThingsIsRefused) {
  TensorFile file = dump_file({2, 2, 1, 1}, {2, 3, 1, 1}, {{"bias", counting({2, 3})}});
  EXPECT_THROWS(BadInput, to_dump(file, {{"axes", "bshd"}}), "bshd,bias=qk or bshd,bias=bk");
  EXPECT_THAT(to_dump(file, {{"axes", "bshd,bias=bk"}}).item.bias->values(),
              ElementsAre(0, 1, 2, 0, 1, 2, 3, 4, 5, 3, 4, 5));
  file.tensors["mask"] = integers({3}, {0, -128, 0}, DType::i8);
  EXPECT_THROWS(BadInput, to_dump(file), "mask is int8 and holds more than 0 and 1");
  file.tensors["mask"] = integers({3}, {0, 1, 1}, DType::f32);
  EXPECT_THROWS(BadInput, to_dump(file), "named 'bias' if it is added");
}

TEST(DumpNames, UnknownTensorsAreNamedAndNearMissesRefused) {
  const auto with = [](const char* name, const LayerSettings& flags = {}) {
    return to_dump(
        dump_file({3, 2, 1}, {5, 2, 1}, {{name, counting({2})}, {"out", counting({3, 2, 1})}}),
        flags);
  };
  for (const char* name : {"hidden_states", "position_ids", "cos", "out_ref", "dout", "query"})
    EXPECT_THAT(with(name).notes, ElementsAre(fmt::format("ignored the tensor '{}'", name)));
  for (const auto& each : std::map<const char*, const char*>{{"sink", "sink_logits"},
                                                             {"sinks", "sink_logits"},
                                                             {"s_aux", "sink_logits"},
                                                             {"slopes", "alibi_slopes"},
                                                             {"attn_mask", "mask"},
                                                             {"Bias", "bias"},
                                                             {"softmax_lse", "lse"},
                                                             {"cu_seqlens_q", "q_lens"},
                                                             {"cache_seqlens", "kv_lens"}})
    EXPECT_THROWS(BadInput, with(each.first), fmt::format("did you mean '{}'", each.second));
  EXPECT_THROWS(BadInput, with("sm_scale"), "give --scale");
  EXPECT_EQ(with("sm_scale", {{"scale", "2"}}).item.layer.scale(), 2);
}

TEST(DumpNames, UnknownMetadataIsNamed) {
  TensorFile file = dump_file({3, 2, 1}, {5, 2, 1}, {});
  file.metadata = {{"format", "pt"}, {"window", "2"}, {"logit_cap", "1"}, {"scaling", "1"}};
  EXPECT_THAT(to_dump(file).notes, ElementsAre("ignored the metadata 'logit_cap', 'scaling'"));
}

TEST(DumpNames, AnUnknownTensorMayHaveAnUnknownDtype) {
  const ScratchFolder folder;
  write_safetensors(folder / "dump",
                    dump_file({3, 2, 1}, {5, 2, 1}, {{"freqs", {DType::f64, {2}}}}));
  std::string bytes = folder.read("dump");
  bytes.replace(bytes.find("F64"), 3, "C64");
  EXPECT_THAT(read_dump(folder.write("dump", bytes)).notes,
              ElementsAre("ignored the tensor 'freqs'"));
}

}  // namespace
}  // namespace attnlab

#include "core/formats/case_file.h"

#include <cmath>

#include "tests/support/assertions.h"
#include "tests/support/scratch_folder.h"

namespace attnlab {
namespace {

using Numbers = std::vector<double>;

TensorFile minimal_file() {
  return {{{"q", {DType::f32, {2, 2, 1}}},
           {"k", {DType::f32, {3, 1, 1}}},
           {"v", {DType::f32, {3, 1, 1}}}}};
}

TensorFile with_tensor(const std::string& name, Tensor tensor) {
  TensorFile file = minimal_file();
  file.tensors[name] = std::move(tensor);
  return file;
}

/// A safetensors file with this header and 16 bytes of data.
Path raw_file(const ScratchFolder& folder, const std::string& header) {
  const uint64_t length = header.size();
  return folder.write("raw", std::string(reinterpret_cast<const char*>(&length), 8) + header +
                                 std::string(16, '\0'));
}

TEST(CaseFile, RoundTripsEverything) {
  Layer layer{
      4, 2, 8, 3, DType::f16, DType::f16, 1, 1, {.window = 5, .sink_tokens = 1, .scale = 0.1}};
  layer.sink_logits = {1, 2, 3, -INFINITY};
  Case item = random_case(layer, {{2, 6, 1}, {0, 0}, {1, 3}}, 1);
  item.mask = Tensor(DType::boolean, {3, 1, 6});
  item.lse = Tensor(DType::f32, {3, 4});
  const ScratchFolder folder;
  write_safetensors(folder / "case", to_tensor_file(item));
  const Case again = to_case(read_safetensors(folder / "case"));
  EXPECT_EQ(again.layer.spec, layer.spec);
  EXPECT_EQ(again.layer.sink_logits, layer.sink_logits);
  EXPECT_EQ(again.sequences[0].q_offset, 1);
  EXPECT_EQ(to_tensor_file(again).tensors, to_tensor_file(item).tensors);
}

TEST(CaseFile, WithoutLengthsIsOneSequenceAlignedBottomRight) {
  const Case item = to_case(minimal_file());
  ASSERT_EQ(item.sequences.size(), 1);
  EXPECT_EQ(item.sequences[0].q_offset, 1);
}

TEST(CaseFile, ReadsMetadataAsPythonPrintsIt) {
  TensorFile file = minimal_file();
  file.metadata = {{"format", "pt"},
                   {"causal", "False"},
                   {"window", "4.0"},
                   {"softcap", "None"},
                   {"scale", "1e-2"}};
  EXPECT_EQ(to_case(file).layer.spec, (Spec{.causal = false, .window = 4, .scale = 0.01}));
  file.metadata["sliding_window"] = "4";
  EXPECT_THROWS(BadInput, to_case(file), "did you mean 'window'");
}

TEST(CaseFile, GathersPagesAndIgnoresTablePadding) {
  TensorFile file{{{"q", {DType::f32, {1, 1, 1}}},
                   {"k_cache", {DType::f32, {3, 2, 1, 1}, Numbers{12, NAN, NAN, NAN, 10, 11}}},
                   {"kv_lens", {DType::i32, {1}, Numbers{3}}},
                   {"page_table", {DType::i64, {1, 3}, Numbers{2, 0, -1}}}}};
  file.tensors["v_cache"] = file.tensors["k_cache"];
  EXPECT_EQ(to_case(file).k.values(), (Numbers{10, 11, 12}));
  file.tensors["kv_lens"] = {DType::i32, {1}, Numbers{5}};
  EXPECT_THROWS(BadInput, to_case(file), "page_table[0, 2] is -1, but query 4 sees key 4");
}

TEST(CaseFile, APageMayBeFreedUnlessAQuerySeesOneOfItsKeys) {
  TensorFile file{{{"q", {DType::f32, {2, 1, 1}}},
                   {"k_cache", {DType::f32, {2, 2, 1, 1}, Numbers{14, 15, 10, 11}}},
                   {"kv_lens", {DType::i32, {1}, Numbers{6}}},
                   {"page_table", {DType::i32, {1, 3}, Numbers{1, -1, 0}}}}};
  file.tensors["v_cache"] = file.tensors["k_cache"];
  EXPECT_EQ(to_case(file, {{"window", "1"}, {"sink_tokens", "2"}}).v.values(),
            (Numbers{10, 11, 0, 0, 14, 15}));
  EXPECT_THROWS(BadInput, to_case(file, {{"window", "2"}}), "is -1, but query 4 sees key 3");
  EXPECT_THROWS(BadInput, to_case(file, {{"window", "1"}, {"sink_tokens", "3"}}), "sees key 2");

  file.tensors["mask"] = {DType::boolean, {2, 1, 6}, Numbers{1, 1, 0, 0, 1, 1, 1, 1, 0, 1, 1, 1}};
  EXPECT_THROWS(BadInput, to_case(file), "query 5 sees key 3");
  Numbers bias(12);
  bias[9] = -HUGE_VAL;
  file.tensors["bias"] = {DType::f32, {2, 1, 6}, bias};
  EXPECT_EQ(to_case(file).k.values(), (Numbers{10, 11, 0, 0, 14, 15}));
  file.tensors["page_table"] = {DType::i32, {1, 3}, Numbers{1, -2, 0}};
  EXPECT_THROWS(BadInput, to_case(file), "is page -2, out of range");
}

TEST(CaseFile, Fp8KeysAreTheStoredValues) {
  TensorFile file = with_tensor("k", {DType::fp8, {3, 1, 1}, Numbers{1, 2, 448}});
  file.tensors["v"] = file.tensors["k"];
  const Case item = to_case(file, {{"k_scale", "0.5"}});
  EXPECT_EQ(item.layer.kv_dtype, DType::fp8);
  EXPECT_EQ(item.k.values(), (Numbers{0.5, 1, 224}));
}

TEST(CaseFile, NamesWhatDoesNotFit) {
  EXPECT_THROWS(BadInput, to_case(with_tensor("q", {DType::f32, {1, 2, 2, 1}})), "expected 3 axes");
  EXPECT_THROWS(BadInput, to_case(with_tensor("v", {DType::f32, {4, 1, 1}})),
                "v has shape [4, 1, 1]");
  EXPECT_THROWS(BadInput, to_case(with_tensor("k", {DType::f16, {3, 1, 1}})),
                "k is f16, expected f32");
  EXPECT_THROWS(BadInput, to_case(with_tensor("q_lens", {DType::i32, {1}, Numbers{3}})),
                "sum of q_lens");
  EXPECT_THROWS(BadInput, to_case(with_tensor("q_lens", {DType::f32, {1}})),
                "expected int32 or int64");
  EXPECT_THROWS(BadInput, to_case(with_tensor("mask", {DType::boolean, {2, 1, 2}})),
                "longest kv_len");
  EXPECT_THROWS(BadInput, to_case(with_tensor("alibi_slope", {DType::f32, {2}})),
                "did you mean 'alibi_slopes'");
}

TEST(Safetensors, RefusesEveryTruncation) {
  const ScratchFolder folder;
  write_safetensors(folder / "whole", minimal_file());
  const std::string bytes = folder.read("whole");
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_THROWS(BadInput, read_safetensors(folder.write("cut", bytes.substr(0, size))),
                  "truncated");
  }
}

TEST(Safetensors, RefusesBadHeaders) {
  const ScratchFolder folder;
  const auto read = [&](const std::string& entry) {
    read_safetensors(raw_file(folder, R"({"q":)" + entry + "}"));
  };
  EXPECT_NO_THROW(read(R"({"dtype":"F32","shape":[4],"data_offsets":[0,16]})"));
  EXPECT_THROWS(BadInput, read(R"({"dtype":"F32","shape":[5],"data_offsets":[0,16]})"),
                "do not span");
  EXPECT_THROWS(BadInput, read(R"({"dtype":"F32","shape":[-4],"data_offsets":[0,16]})"),
                "list of counts");
  EXPECT_THROWS(BadInput,
                read(R"({"dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,0]})"),
                "overflows");
  EXPECT_THROWS(BadInput, read(R"({"dtype":"C64","shape":[2],"data_offsets":[0,16]})"),
                "unknown dtype 'C64'");
  EXPECT_THROWS(BadInput, read(R"({"dtype":"F32","shape":[2],"data_offsets":[0,8]},
                     "k":{"dtype":"F32","shape":[2],"data_offsets":[4,12]})"),
                "overlaps");
  EXPECT_THROWS(BadInput, read("7"), "bad safetensors header");
  EXPECT_THROWS(BadInput, read("{"), "bad safetensors header");
}

}  // namespace
}  // namespace attnlab

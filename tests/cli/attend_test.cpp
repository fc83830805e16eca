#include "core/formats/case_file.h"
#include "core/formats/tensor_axes.h"
#include "kernels/registry.h"
#include "tests/support/assertions.h"
#include "tests/support/command.h"

namespace attnlab {
namespace {

class AttendCommand : public testing::Test {
 protected:
  void SetUp() override { write_safetensors(folder / "case.safetensors", to_tensor_file(item)); }

  Output attend(const std::string& arguments) {
    const CommandResult result =
        run_attnlab(folder, "attend " + arguments + " case.safetensors -o out.safetensors");
    EXPECT_EQ(result.status, 0) << result.err;
    const TensorFile file = read_safetensors(folder / "out.safetensors");
    return {file.tensors.at("out"), file.tensors.at("lse")};
  }

  ScratchFolder folder;
  Case item = random_case({4, 2, 64, 64, DType::f16, DType::f16, 1, 1, {.window = 9}},
                          {{12, 30}, {1, 7}}, 1);
};

TEST_F(AttendCommand, DefaultsToTheOracleInFloat64) {
  const Output output = attend("");
  EXPECT_EQ(output.out, Tensor(DType::f64, {13, 4, 64}, expect(item).out));
  EXPECT_EQ(output.lse, Tensor(DType::f64, {13, 4}, expect(item).lse));
}

TEST_F(AttendCommand, FlagsWinOverMetadata) {
  item.layer.spec = {.causal = false, .softcap = 2};
  EXPECT_EQ(attend("--window none --softcap 2 --no-causal").out.values(), expect(item).out);
}

TEST_F(AttendCommand, ReadsPyTorchsAxesAndCheckAcceptsTheResults) {
  // As many tokens as heads, so that no shape shows its order.
  item = random_case({4, 4, 8, 8}, {{4, 4}}, 1);
  TensorFile file{
      {{"q", transposed(item.q)}, {"k", transposed(item.k)}, {"v", transposed(item.v)}}};
  for (auto& [name, tensor] : file.tensors) tensor.reshape({1, 4, 4, 8});
  file.tensors["cos"] = item.q;
  write_safetensors(folder / "case.safetensors", file);
  EXPECT_EQ(attend("--axes bhsd").out.values(), expect(item).out);

  std::filesystem::rename(folder / "out.safetensors", folder / "case.out.safetensors");
  const CommandResult checked = run_attnlab(folder, "check case.safetensors --axes bhsd");
  EXPECT_EQ(checked.status, 0) << checked.out << checked.err;
  EXPECT_THAT(checked.out, testing::HasSubstr("ignored the tensor 'cos'"));
  EXPECT_THAT(run_attnlab(folder, "check case.safetensors").err, testing::HasSubstr("ambiguous"));
}

TEST_F(AttendCommand, CheckLetsTheResultsDecideBetweenOrdersOfThreeAxes) {
  item =
      random_case({.q_heads = 4, .kv_heads = 2, .head_dim = 8, .v_dim = 8, .spec = {.window = 5}},
                  {{12, 12}}, 1);
  const Tensor out(DType::f64, {12, 4, 8}, expect(item).out);
  write_safetensors(folder / "case.safetensors", {{{"q", transposed(item.q)},
                                                   {"k", transposed(item.k)},
                                                   {"v", transposed(item.v)},
                                                   {"out", transposed(out)}}});
  const CommandResult right = run_attnlab(folder, "check case.safetensors --window 5");
  EXPECT_EQ(right.status, 0) << right.out;
  EXPECT_THAT(right.out, testing::HasSubstr("q=hsd"));
  EXPECT_THAT(run_attnlab(folder, "check case.safetensors --window 4").out,
              testing::HasSubstr("should see keys 1..4: the window is one key too wide"));
  EXPECT_EQ(run_attnlab(folder, "check case.safetensors --window 5 --axes shd").status, 1);
}

TEST_F(AttendCommand, CheckNamesTheFlagForASquareLseWithItsHeadsFirst) {
  item = random_case({4, 2, 8, 8}, {{4, 9}}, 1);
  item.out = Tensor(DType::f64, {4, 4, 8}, expect(item).out);
  item.lse = transposed(Tensor(DType::f64, {4, 4}, expect(item).lse));
  write_safetensors(folder / "case.safetensors", to_tensor_file(item));
  EXPECT_THAT(run_attnlab(folder, "check case.safetensors").out,
              testing::ContainsRegex("lse is right if .*--axes.*lse=hs"));
  EXPECT_EQ(run_attnlab(folder, "check case.safetensors --axes lse=hs").status, 0);
}

TEST_F(AttendCommand, SwitchDoesNotSwallowTheFileName) {
  EXPECT_EQ(attend("--causal").out.values(), expect(item).out);
}

TEST_F(AttendCommand, RunsAKernelThroughTheCacheThatIsAskedFor) {
  const Output output =
      attend("--kernel cpu --cache rotating --chunk 5 --page-size 3 --layout fused --token-pad 1");
  EXPECT_EQ(output.out.dtype(), DType::f16);
  EXPECT_TRUE(within_bound(output, expect(item)));
}

TEST_F(AttendCommand, RunsCudaOnTheEmulator) {
  if (describe_cuda_kernels().empty()) GTEST_SKIP() << "this build has no CUDA";
  EXPECT_TRUE(within_bound(attend("--kernel cuda --device emulator --chunk 5"), expect(item)));
}

TEST_F(AttendCommand, CacheThatCannotHoldAChunksKeysRefuses) {
  const CommandResult result =
      run_attnlab(folder,
                  "attend case.safetensors -o out.safetensors --kernel cpu --no-causal --cache "
                  "rotating --chunk 1 --page-size 1");
  EXPECT_EQ(result.status, 2);
  EXPECT_THAT(result.err, testing::HasSubstr("the rotating cache holds 10"));
}

}  // namespace
}  // namespace attnlab

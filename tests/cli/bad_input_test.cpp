// Bad input gives exit status 2 and one line that names the cause, and spares the output file.
#include <algorithm>

#include "core/formats/case_file.h"
#include "tests/support/assertions.h"
#include "tests/support/command.h"

namespace attnlab {
namespace {

void write_bad_files(const ScratchFolder& folder) {
  const TensorFile good = to_tensor_file(random_case({2, 1, 4, 4}, {{3, 5}}, 1));
  write_safetensors(folder / "good.safetensors", good);
  const std::string bytes = folder.read("good.safetensors");
  folder.write("cut.safetensors", bytes.substr(0, bytes.size() - 5));

  TensorFile paged = good;
  paged.tensors.erase("k");
  paged.tensors.erase("v");
  paged.tensors["k_cache"] = paged.tensors["v_cache"] = Tensor(DType::bf16, {2, 4, 1, 4});
  paged.tensors["page_table"] = Tensor(DType::i32, {1, 2}, std::vector<double>{1, 2});
  write_safetensors(folder / "paged.safetensors", paged);

  TensorFile misnamed = good;
  misnamed.metadata["sm_scale"] = "0.5";
  write_safetensors(folder / "misnamed.safetensors", misnamed);
  folder.write("q.npy", "\x93NUMPY\x01\x01v{'descr'");
  folder.write("q.pt", "PK\x03\x04 and the rest of a zip archive");

  std::string deep_key;
  while (deep_key.size() < 80'000) deep_key += "a.";
  folder.write("deep.toml", deep_key + "a = 1\n");
  folder.write("nearly.toml", deep_key.substr(0, 20'000) + "a = 1\n");
  folder.write("a,b.json", "{}");
  folder.write("typo.toml", "prompt = 8\nwindw = 4\n");
  folder.write("broken.toml", "prompt = [8,\n");
  folder.write("config.json", R"({"vocab_size": 10})");
}

TEST(Output, ThatAnotherRunHasIsRefused) {
  const ScratchFolder folder;
  const OutputLock other_run(folder.write("rows.csv", "its rows"));
  const CommandResult result = run_attnlab(folder, "sweep --prompt 8 -o rows.csv");
  EXPECT_EQ(result.status, 2);
  EXPECT_THAT(result.err, testing::HasSubstr("another run"));
  EXPECT_EQ(folder.read("rows.csv"), "its rows");
}

TEST(Output, ThatIsFullIsAnError) {
  for (const char* arguments : {"list models", "--version", "mask --q-len 2 --kv-len 4"}) {
    const std::string line =
        fmt::format("'{}' {} >/dev/full 2>/dev/null", ATTNLAB_PROGRAM, arguments);
    const int status = std::system(line.c_str());
    EXPECT_EQ(WEXITSTATUS(status), 2) << arguments;
  }
}

TEST(BadInputToTheCommand, IsNamedInOneLineAndSparesTheOutput) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"sweep --q-heads 32 --kv-heads 8,5", "kv_heads (5) must divide q_heads (32)"},
      {"sweep --layout custom --k-strides 16384:1024:64", "overlap"},
      {"sweep --layout hnd --k-strides 16384:1024:128", "need the custom layout"},
      {"sweep --window 0", "window must be at least 1"},
      {"sweep --lookahead 3", "lookahead cannot be combined with a causal mask"},
      {"sweep --no-causal --prefix 3", "prefix needs a causal mask"},
      {"sweep --cache rotating", "needs a window"},
      {"sweep --chunk 0", "chunk must be at least 1"},
      {"sweep --chunk 1,,2", "empty value"},
      {"sweep --batch many", "batch: expected a whole number, got 'many'"},
      {"sweep --prompt 99999999999999999999", "overflows"},
      {"sweep --batch 100000000000 --prompt 100000000000", "overflows"},
      {"sweep --context 5", "nothing to run"},
      {"sweep --model mistral7b", "did you mean 'mistral-7b'"},
      {"sweep deep.toml", "too many dots"},
      {"sweep nearly.toml", "unknown key 'a'"},
      {"attend misnamed.safetensors", "did you mean 'scale'"},
      {"attend q.npy", "NumPy's .npy"},
      {"attend q.pt", "PyTorch's .pt"},
      {"sweep --model a,b.json", "a,b.json"},
      {"sweep --model config.json", "num_attention_heads"},
      {"sweep --kernel fastest", "unknown kernel 'fastest'"},
      {"sweep --tuning simd=mmx", "mmx"},
      {"sweep --chunks 4", "--chunks"},
      {"sweep typo.toml", "typo.toml:2: unknown key 'windw'; did you mean 'window'?"},
      {"sweep broken.toml", "broken.toml:"},
      {"sweep missing.toml", "cannot read missing.toml"},
      {"attend cut.safetensors", "truncated"},
      {"attend typo.toml", "not a safetensors file"},
      {"attend paged.safetensors", "page_table[0, 1] is page 2, out of range"},
      {"attend good.safetensors --k-strides 8:2:4", "overlap"},
      {"attend kept", "would overwrite the input"},
  };
  const ScratchFolder folder;
  write_bad_files(folder);
  folder.write("kept", "earlier results");
  for (const auto& [arguments, cause] : cases) {
    SCOPED_TRACE(arguments);
    const CommandResult result = run_attnlab(folder, arguments + " -o kept");
    EXPECT_EQ(result.status, 2);
    EXPECT_THAT(result.err, testing::HasSubstr(cause));
    EXPECT_EQ(std::ranges::count(result.err, '\n'), 1) << result.err;
    EXPECT_EQ(folder.read("kept"), "earlier results");
  }
}

TEST(BadInputToTheCommand, UnwritableOutputIsFoundBeforeAnyWork) {
  const CommandResult result = run_attnlab(ScratchFolder(), "sweep -o nowhere/rows.csv");
  EXPECT_EQ(result.status, 2);
  EXPECT_EQ(result.err, "attnlab: cannot write nowhere/rows.csv: No such file or directory\n");
}

}  // namespace
}  // namespace attnlab

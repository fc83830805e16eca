// The check command as its users meet it.
#include "tests/support/command.h"
#include "core/formats/case_file.h"
#include "core/support/text.h"
#include "tests/check/misreader.h"
#include "tests/support/assertions.h"

namespace attnlab::conformance {
namespace {

using testing::HasSubstr;

const std::string faulty = std::string("check --plugin '") + FAULTY_KERNELS + "' --kernel ";

/// The first replay command of a report, without the program's name.
std::string replay_in(const std::string& report) {
  const size_t begin = report.find("replay: attnlab ") + 16;
  return report.substr(begin, report.find('\n', begin) - begin);
}

TEST(CheckCommand, AFailureIsSavedAndItsCommandReplaysIt) {
  const ScratchFolder folder;
  for (const char* arguments :
       {"window-too-wide --only window-006", "dense-append --only caches",
        "crash --only window-006", "nan-from-tail --poison nan --only window-001",
        "batch-dependent --only invariance", "merge-base-2 --only merge --seed 3 --dtype f16"}) {
    const CommandResult first = run_attnlab(folder, faulty + arguments + " --save \"it's here\"");
    ASSERT_EQ(first.status, 1) << arguments << first.out << first.err;
    const CommandResult again = run_attnlab(folder, replay_in(first.out));
    EXPECT_EQ(again.status, 1) << first.out << again.out << again.err;
    EXPECT_THAT(again.out, HasSubstr("FAILED (1 wrong)"));
  }
  const CommandResult mended =
      run_attnlab(folder, "check \"it's here/window-006.safetensors\" --kernel cpu");
  EXPECT_EQ(mended.status, 0) << mended.out << mended.err;
}

TEST(CheckCommand, ListsCasesAndRunsNone) {
  const CommandResult result =
      run_attnlab(ScratchFolder(), faulty + "crash --only window-006,long-001 --list");
  EXPECT_EQ(result.status, 0) << result.err;
  EXPECT_EQ(result.out, "window-006\nlong-001\n");
}

TEST(CheckCommand, ARunOutlivesCrashesAndWritesItsReports) {
  const ScratchFolder folder;
  const CommandResult result =
      run_attnlab(folder, faulty + "crash --only window-006,merge --junit r.xml --json r.json");
  EXPECT_THAT(result.out, HasSubstr("crash: FAILED (30 pass, 1 wrong)"));
  EXPECT_THAT(folder.read("r.xml"),
              HasSubstr("<failure type=\"wrong\" message=\"it crashed: Killed\">"));
  EXPECT_THAT(folder.read("r.json"), HasSubstr("\"ok\": false"));
}

TEST(CheckCommand, AgreesWithSweepAndReplayOnWhatAPluginThrows) {
  const ScratchFolder folder;
  for (const char* command :
       {"check --only window-001", "sweep --prompt 1", "replay generated --limit 1"}) {
    const auto run = [&](const char* kernel) {
      return run_attnlab(folder, fmt::format("{} --dtype f32 --plugin '{}' --kernel {}", command,
                                             THROWING_KERNELS, kernel));
    };
    const CommandResult skipped = run("no-memory");
    EXPECT_EQ(skipped.status, 3) << command << skipped.out << skipped.err;
    EXPECT_THAT(skipped.out, testing::AllOf(HasSubstr("skipped"), HasSubstr("out of memory")));
    EXPECT_EQ(run("bad-length").status, 1) << command;
    const CommandResult wrong = run("bad-index");
    EXPECT_EQ(wrong.status, 1) << command << wrong.out << wrong.err;
    EXPECT_THAT(wrong.out, testing::AllOf(HasSubstr("wrong"), HasSubstr("index 7")));
  }
}

TEST(CheckCommand, ImpreciseCodePassesUnlessStrict) {
  const ScratchFolder folder;
  const std::string eager = faulty + "eager --only window --dtype bf16 --head-dim 64";
  EXPECT_EQ(run_attnlab(folder, eager).status, 0);
  EXPECT_EQ(run_attnlab(folder, eager + " --strict").status, 1);
}

TEST(CheckCommand, ExportedCasesAreFilledInAndJudged) {
  const ScratchFolder folder;
  ASSERT_EQ(run_attnlab(folder, "check --export cases --level quick --max-len 40").status, 0);
  EXPECT_EQ(run_attnlab(folder, "check cases").status, 3);
  EXPECT_THAT(run_attnlab(folder, "check --export cases").err, HasSubstr("already holds cases"));

  const std::vector<Path> cases(std::filesystem::directory_iterator(folder / "cases"), {});
  const auto fill_in = [&](const std::function<void(Case&)>& change) {
    for (Path path : cases) {
      const Output output = misread(to_case(read_safetensors(path)), change);
      write_safetensors(path.replace_extension(".out.safetensors"), {{{"out", output.out}}});
    }
    return run_attnlab(folder, "check cases");
  };
  EXPECT_THAT(fill_in([](Case&) {}).out,
              HasSubstr(fmt::format("gap max_len: no case has more than 40 keys\ncases: "
                                    "incomplete, though nothing failed ({} pass, 1 gap)",
                                    cases.size())));
  const CommandResult wide = fill_in(widen_window);
  EXPECT_EQ(wide.status, 1);
  EXPECT_THAT(
      wide.out,
      HasSubstr("sees keys 0..2, but should see keys 1..2: the window is one key too wide"));
}

TEST(CheckCommand, TakesQOffsetAsAFlagOrAsMetadata) {
  const ScratchFolder folder;
  Case item = random_case({.q_heads = 1, .kv_heads = 1, .head_dim = 8, .v_dim = 8}, {{2, 3, 0}}, 1);
  item.out = misread(item, [](Case&) {}).out;
  item.mask = Tensor(DType::boolean, {2, 1, 3}, std::vector<double>{1, 0, 0, 1, 1, 0});
  TensorFile file = to_tensor_file(item);
  write_safetensors(folder.path() / "tensor.safetensors", file);
  file.tensors.erase("q_offset");
  file.metadata["q_offset"] = "0";
  write_safetensors(folder.path() / "metadata.safetensors", file);
  file.metadata["q_offset"] = "-1";
  write_safetensors(folder.path() / "other.safetensors", file);

  for (const std::string command : {"check ", "check --mask "}) {
    EXPECT_EQ(run_attnlab(folder, command + "tensor.safetensors").status, 0);
    EXPECT_EQ(run_attnlab(folder, command + "metadata.safetensors").status, 0);
    EXPECT_EQ(run_attnlab(folder, command + "other.safetensors").status, 1);
    EXPECT_EQ(run_attnlab(folder, command + "other.safetensors --q-offset 0").status, 0);
  }
  ASSERT_EQ(
      run_attnlab(folder, "attend other.safetensors --q-offset 0 -o tensor.out.safetensors").status,
      0);
  EXPECT_THAT(run_attnlab(folder, "check tensor.safetensors").err,
              HasSubstr("hold an 'out': move one away"));
}

TEST(CheckCommand, JudgesAMaskFile) {
  const ScratchFolder folder;
  folder.write("mask.csv", "1,0,0\n1,1,0\n1,1,1\n");
  EXPECT_EQ(run_attnlab(folder, "check --mask mask.csv --window 3").status, 0);
  EXPECT_EQ(run_attnlab(folder, "check --mask mask.csv --window 2").status, 1);
  EXPECT_EQ(run_attnlab(folder, "check --mask mask.csv --true-means hidden").status, 1);
}

TEST(CheckCommand, BadInputGetsOneLine) {
  const ScratchFolder folder;
  folder.write("r.json", "kept");
  write_safetensors(folder / "c.safetensors",
                    to_tensor_file(random_case({.q_heads = 1, .kv_heads = 1}, {{1, 1}}, 0)));
  for (const auto& [arguments, cause] : std::vector<std::pair<std::string, std::string>>{
           {"check --only windw", "no group or case 'windw'"},
           {"check --features softcp", "did you mean 'softcap'"},
           {"check --window 0", "window must be at least 1"},
           {"check --q-heads 3 --kv-heads 2", "must divide"},
           {"check --plugin r.json.so", "cannot load"},
           {"check c.safetensors", "no tensor 'out'"},
           {"check c.safetensors --layout hnd", "layout has no effect here"},
           {"check --fuzz 0", "positive"},
           {"check --mask missing.txt", "cannot read missing.txt"},
           {"check --tuning simd=mmx", "mmx"}}) {
    const CommandResult result = run_attnlab(folder, arguments + " --json r.json");
    EXPECT_EQ(result.status, 2) << arguments;
    EXPECT_THAT(result.err, HasSubstr(cause));
    EXPECT_EQ(std::ranges::count(result.err, '\n'), 1) << result.err;
  }
  EXPECT_EQ(folder.read("r.json"), "kept");
}

}  // namespace
}  // namespace attnlab::conformance

// The command as ./run starts it, in a checkout whose scripts/build is a stand-in.
#include <gmock/gmock.h>

#include "kernels/registry.h"
#include "tests/support/command.h"

namespace attnlab {
namespace {

using testing::HasSubstr;

class Checkout : public testing::Test {
 protected:
  static constexpr const char* sweep =
      "sweep --q-heads 2 --kv-heads 1 --window 8 --prompt 8 --repeats 1 --fail-on skipped ";

  Checkout() {
    std::filesystem::create_directories(root / "build/bin");
    std::filesystem::create_directories(root / "scripts");
    std::filesystem::copy_file(ATTNLAB_PROGRAM, root / "build/bin/attnlab");
    root.write("requests", "");
    const Path modules = Path(ATTNLAB_PROGRAM).parent_path().parent_path() / "lib";
    build_with(fmt::format("ln -sfn '{}' build/lib", modules.string()));
  }

  void build_with(const std::string& commands) const {
    const Path script =
        root.write("scripts/build", "#!/bin/sh\necho progress; echo $1 >>requests\n" + commands);
    std::filesystem::permissions(script, std::filesystem::perms::owner_all);
  }

  CommandResult run(const std::string& arguments, const char* checkout = "$PWD") const {
    const std::string line =
        fmt::format("cd '{}' && ATTNLAB_CHECKOUT={} build/bin/attnlab {} >out 2>err",
                    root.path().string(), checkout, arguments);
    const int status = std::system(line.c_str());
    return {WEXITSTATUS(status), root.read("out"), root.read("err")};
  }

  ScratchFolder root;
};

TEST_F(Checkout, WorkOnTheCpuBuildsNothing) {
  EXPECT_EQ(run(sweep).status, 0);
  EXPECT_EQ(run("list models").status, 0);
  EXPECT_EQ(root.read("requests"), "");
}

TEST_F(Checkout, TheEmulatorIsBuiltOnceWhenItIsNeeded) {
  if (describe_cuda_kernels().empty()) GTEST_SKIP() << "this build has no CUDA";
  const CommandResult result = run(sweep + std::string("--device cpu,emulator"));
  EXPECT_EQ(result.status, 0) << result.err;
  EXPECT_EQ(root.read("requests"), "cuda-modules\n");
  EXPECT_THAT(result.err, HasSubstr("progress"));
  EXPECT_THAT(result.out, testing::Not(HasSubstr("progress")));
}

TEST_F(Checkout, AListHasTheCudaKernels) {
  if (describe_cuda_kernels().empty()) GTEST_SKIP() << "this build has no CUDA";
  EXPECT_THAT(run("list kernels").out, HasSubstr("cuda-hopper"));
}

TEST_F(Checkout, APluginOnTheEmulatorHasItBuiltBeforeItIsLoaded) {
  root.write("plugin.so", "a library that needs libattnlab_emulator.so");
  EXPECT_THAT(run("list kernels --plugin plugin.so").err, HasSubstr("cannot load"));
  EXPECT_EQ(root.read("requests"), "cuda-modules\n");
}

TEST_F(Checkout, AWorkerThatWaitsForABuildHasNotHung) {
  if (describe_cuda_kernels().empty()) GTEST_SKIP() << "this build has no CUDA";
  run("list devices");  // links the modules in
  build_with("flock build/lock sleep 5");
  const CommandResult result = run(
      "gate --baseline build --timeout 3 --device emulator --prompt 8 --q-heads 1 --kv-heads 1");
  EXPECT_THAT(root.read("requests"), HasSubstr("cuda-modules\ncuda-modules\n"));
  EXPECT_THAT(result.out + result.err, testing::Not(HasSubstr("hung")));
}

TEST_F(Checkout, AFailedBuildStopsTheCommand) {
  build_with("exit 3");
  const CommandResult result = run(sweep + std::string("--device emulator"));
  EXPECT_EQ(result.status, 3);
  EXPECT_THAT(result.err, HasSubstr("the build of cuda-modules failed"));
}

TEST_F(Checkout, OtherwiseTheCommandSaysHowToBuildTheModules) {
  for (const char* checkout : {"", "/another/checkout"}) {
    const CommandResult result = run(sweep + std::string("--device emulator"), checkout);
    EXPECT_EQ(result.status, 3);
    EXPECT_THAT(result.err, HasSubstr("cmake --build build"));
  }
  EXPECT_EQ(root.read("requests"), "");
}

}  // namespace
}  // namespace attnlab

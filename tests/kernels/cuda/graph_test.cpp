// The emulator breaks a capture at any allocation, wait or use of another stream.
#include <cuda_runtime_api.h>

#include "tests/kernels/cuda/subject.h"

namespace attnlab {
namespace {

void expect_capturable(const std::string& name, const Layer& layer) {
  SCOPED_TRACE(name);
  const auto kernel = make_cuda_kernel(DeviceKind::emulator, name);
  Device& device = kernel->device();
  const auto stream = static_cast<cudaStream_t>(device.stream());
  const auto instructions = [&] { return device.take_counters().value().instructions; };
  const auto capture = [&](StagedStep& step, const Output& output) {
    const auto queue = [&] {
      step.append();
      step.attend();
    };
    instructions();
    queue();
    const int64_t direct = instructions();

    cudaGraph_t graph = nullptr;
    cudaGraphExec_t runnable = nullptr;
    ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
    EXPECT_NO_THROW(queue());
    ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
    EXPECT_EQ(instructions(), 0);

    ASSERT_EQ(cudaGraphInstantiate(&runnable, graph, 0), cudaSuccess);
    for (int launch = 0; launch < 2; ++launch) {
      EXPECT_EQ(cudaGraphLaunch(runnable, stream), cudaSuccess);
      EXPECT_EQ(instructions(), direct);
      EXPECT_TRUE(step.output().out == output.out);
    }
    cudaGraphExecDestroy(runnable);
    cudaGraphDestroy(graph);
  };
  run_case(*kernel, random_case(layer, {{9, 20}, {1, 600}}, 1), {.chunk = 4096}, capture);
}

TEST(CudaGraph, HoldsAppendAndAttendOfEveryKernel) {
  for (const char* name : {"cuda", "cuda-hopper", "cuda-simple"})
    expect_capturable(name, one_kv_head(2, 64));
  expect_capturable("cuda", fp8_layer(one_kv_head(2, 64)));
}

}  // namespace
}  // namespace attnlab

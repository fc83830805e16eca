#include <memory>

#include "emulator/probe/device.h"
#include "emulator/probe/hopper.h"

namespace attnlab::probe {
namespace {

// clang-format off
#define LOAD(name, offset)                                                   \
  ".reg .b64 " name "64; .reg .b32 " name ", " name "_high; .reg .b16 " name "16;" \
  "ld.global.b64 " name "64, [own_global+" offset "];"                       \
  "mov.b64 {" name ", " name "_high}, " name "64; mov.b32 {" name "16, _}, " name ";"
// clang-format on

/// The forms are the arms of one kernel, which compiles much faster than a kernel for each.
__global__ void run_form(int form, Operands* operands, uint4* results) {
  __shared__ ulonglong2 staged[block_threads];
  const unsigned thread = blockIdx.x * block_threads + threadIdx.x;
  staged[threadIdx.x] = {operands[thread].a, operands[thread].b};
  __syncthreads();

  // clang-format off
  asm volatile(
      ".reg .b64 own_global, d64; .reg .b32 own_shared, d, d1, d2, d3; .reg .b16 d16; .reg .pred p, q;"
      "cvta.to.global.u64 own_global, %0; mov.b32 own_shared, %1;"
      LOAD("a", "0") LOAD("b", "8") LOAD("c", "16") LOAD("e", "24")
      "and.b32 d, c, 1; setp.ne.b32 q, d, 0; mov.pred p, 0; mov.b16 d16, 0; mov.b64 d64, 0;"
      "mov.b32 d, 0; mov.b32 d1, 0; mov.b32 d2, 0; mov.b32 d3, 0;"
      :: "l"(operands + thread), "r"(unsigned(__cvta_generic_to_shared(staged + threadIdx.x)))
      : "memory");
  // clang-format on

  constexpr int first = __COUNTER__ + 1;
#define FORM_AFTER(setup, opcode, operands, ...)              \
  case __COUNTER__ - first:                                   \
    asm volatile(setup opcode " " operands ";" ::: "memory"); \
    break;
#define HAS_SM_90 (__CUDA_ARCH__ >= 900)
  switch (form) {
#include "emulator/probe/forms.def"
  }

  uint4 result;
  asm volatile(
      "mov.b64 {a, b}, d64; cvt.u32.u16 c, d16; lop3.b32 %0, a, c, d, 0xFE; @p mov.b32 %0, 1;"
      "or.b32 %1, b, d1; mov.b32 %2, d2; mov.b32 %3, d3;"
      : "=r"(result.x), "=r"(result.y), "=r"(result.z), "=r"(result.w));
  results[thread] = result;
}

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

template <class T>
std::unique_ptr<T, cudaError_t (*)(void*)> allocate_per_thread() {
  T* memory = nullptr;
  check(cudaMalloc(&memory, probe_threads * sizeof(T)));
  return {memory, cudaFree};
}

}  // namespace

Run run_all_forms() {
  cudaDeviceProp device{};
  cudaFuncAttributes kernel{};
  cudaError_t status = cudaGetDeviceProperties(&device, 0);
  if (status == cudaSuccess) status = cudaFuncGetAttributes(&kernel, run_form);
  if (status != cudaSuccess) throw NoDevice(cudaGetErrorString(status));

  const auto operands = allocate_per_thread<Operands>();
  const auto results = allocate_per_thread<uint4>();
  Run run{.device = device.name};
  int hopper_index = 0;
  for (const Form& form : all_forms()) {
    const int index = int(run.results.size());
    Results& copied = run.results.emplace_back();
    if (form.architecture > kernel.ptxVersion) continue;
    if (form.is_hopper_only && !has_hopper_forms()) continue;
    copied.resize(probe_threads);
    check(cudaMemcpy(operands.get(), make_operands(form.inputs).data(),
                     probe_threads * sizeof(Operands), cudaMemcpyHostToDevice));
    // A form that stores nothing must not pass with the results of the one before it.
    check(cudaMemset(results.get(), 0xa5, probe_threads * sizeof(Result)));
    if (form.is_hopper_only) {
      launch_hopper_form(hopper_index++, operands.get(), results.get());
    } else {
      run_form<<<probe_threads / block_threads, block_threads>>>(index, operands.get(),
                                                                 results.get());
    }
    status = cudaGetLastError();
    if (status == cudaSuccess) {
      status = cudaMemcpy(copied.data(), results.get(), probe_threads * sizeof(Result),
                          cudaMemcpyDeviceToHost);
    }
    if (status == cudaSuccess) continue;
    // The device is lost, but the forms before this one are still worth comparing.
    run.fault = form.name + ": " + cudaGetErrorString(status);
    run.results.pop_back();
    break;
  }
  return run;
}

}  // namespace attnlab::probe

// What nvcc makes of ordinary CUDA C++, against the same computation on the host.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cmath>
#include <cstdio>
#include <numeric>

#include "tests/emulator/cuda/device_array.h"

__device__ int launches_seen = 40;
__device__ int* pointer_to_launches = &launches_seen;
__constant__ float weights[3] = {1, 2};
__managed__ float weighted_sum;

namespace {

template <class Function>
__global__ void tabulate(double* results, Function function) {
  results[threadIdx.x] = function(int(threadIdx.x));
}

template <class Function>
void expect_same_as_host(double relative_error = 0) {
  const DeviceArray<double> results(200);
  tabulate<<<1, 200>>>(results, Function{});
  int index = 0;
  for (const double result : results.read()) {
    const double expected = Function{}(index++);
    EXPECT_NEAR(result, expected, relative_error * std::abs(expected)) << "at " << index - 1;
  }
}

struct IntegerMix {
  __host__ __device__ double operator()(int index) const {
    const int64_t wide = (index - 100) * 0x123456789LL;
    const auto narrow = int16_t(wide);
    const auto product = __uint128_t(uint64_t(wide)) * 0xFEDCBA9876543211U + index;
    switch (index % 6) {
      case 0:
        return double(int64_t(wide / (index + 7)) + wide % 1000);  // NOLINT(*-integer-division)
      case 1:
        return int(narrow / 3) + (narrow >> 2) +
               uint8_t(wide) * int8_t(wide);  // NOLINT(*-integer-division)
      case 2:
        return uint32_t(product >> 70);
      case 3:
        return uint32_t(wide) << index % 31 | uint32_t(wide) >> (31 - index % 31);
      case 4:
        return int(float(wide) * 1e-6F);
      default:
        return unsigned(index * 77) / 13 % (index | 1);
    }
  }
};

struct SingleMath {
  __host__ __device__ double operator()(int index) const {
    const float x = float(index + 1) * 0.173F;
    return expf(-x) + logf(x + 1) + powf(x, 0.3F) + tanhf(x) + erff(x) + fabsf(sinf(x * 1e5F)) +
           fmodf(x, 0.7F) + 1 / sqrtf(x);
  }
};

struct DoubleMath {
  __host__ __device__ double operator()(int index) const {
    const double x = (index + 1) * 0.173;
    return exp(-x) + log(x + 1) + pow(x, 0.3) + atan(x) + fabs(cos(x * 1e12)) + cbrt(x) + floor(x);
  }
};

/// NVIDIA's headers compute these in software on the host.
struct HalfMath {
  __host__ __device__ double operator()(int index) const {
    const float x = float(index - 90) * 0.377F;
    const __half2 a = __floats2half2_rn(x, x * 1e-6F), halves = __hadd2_rn(__hmul2_rn(a, a), a);
    const __nv_bfloat16 b = __float2bfloat16_rd(x);
    return double{__low2float(halves)} + __high2float(halves) + __half2int_rz(a.x) +
           __bfloat162float(__hmax(__hmul_rn(b, b), b)) + __half2float(__float2half_ru(x));
  }
};

struct Digits {
  int values[5];
};

__attribute__((noinline)) __host__ __device__ Digits rotated(Digits digits, int by) {
  Digits result{};
  for (int place = 0; place < 5; ++place) result.values[(place + by) % 5] = digits.values[place];
  return result;
}

struct Calls {
  __host__ __device__ double operator()(int index) const {
    Digits digits{{1, 2, index, 4, 5}};
    for (int turn = 0; turn < index % 4; ++turn) digits = rotated(digits, index);
    return rotated(digits, 1).values[index % 5];
  }
};

TEST(Language, Integers) { expect_same_as_host<IntegerMix>(); }
TEST(Language, SinglePrecisionMath) { expect_same_as_host<SingleMath>(1e-6); }
TEST(Language, DoublePrecisionMath) { expect_same_as_host<DoubleMath>(1e-14); }
TEST(Language, HalfPrecision) { expect_same_as_host<HalfMath>(); }
TEST(Language, CallsWithStructsAndLocalArrays) { expect_same_as_host<Calls>(); }

__global__ void use_variables(const __grid_constant__ Digits digits) {
  ++*pointer_to_launches;
  weighted_sum = 0;
  for (int index = 0; index < launches_seen - 38; ++index)
    weighted_sum += weights[index] * float(digits.values[index]);
}

TEST(Language, DeviceConstantAndManagedVariables) {
  const float third = 10;
  ASSERT_EQ(cudaMemcpyToSymbol(weights, &third, sizeof third, 2 * sizeof third), cudaSuccess);
  use_variables<<<1, 1>>>({{3, 4, 5}});
  int launches = 0;
  ASSERT_EQ(cudaMemcpyFromSymbol(&launches, launches_seen, sizeof launches), cudaSuccess);
  EXPECT_EQ(launches, 41);
  EXPECT_EQ(weighted_sum, 3 + 8 + 50);
}

__global__ void histogram(const int* values, int* counts, float* total) {
  __shared__ int partial[7];
  const int thread = int(threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z));
  const int value = values[(blockIdx.z * gridDim.x + blockIdx.x) * 60 + thread];
  if (thread < 7) partial[thread] = 0;
  __syncthreads();
  atomicAdd(&partial[value % 7], 1);
  atomicAdd(total, float(value));
  __syncthreads();
  if (thread < 7) atomicAdd(&counts[thread], partial[thread]);
}

TEST(Language, AtomicsInThreeDimensions) {
  std::vector<int> values(360);
  std::iota(values.begin(), values.end(), 0);
  const DeviceArray<int> counts(std::vector<int>(7));
  const DeviceArray<float> total(std::vector<float>(1));
  histogram<<<dim3(2, 1, 3), dim3(5, 4, 3)>>>(DeviceArray<int>(values), counts, total);
  EXPECT_EQ(counts.read(), (std::vector{52, 52, 52, 51, 51, 51, 51}));
  EXPECT_EQ(total.read()[0], 359 * 180);
}

__global__ void greet(float x) {
  printf("%s %02d%% %lld %c %*.2f\n", "thread", threadIdx.x, -5000000000LL, 'z', 6, x);
}

TEST(Language, Printf) {
  testing::internal::CaptureStdout();
  greet<<<1, 2>>>(1.5F);
  EXPECT_EQ(testing::internal::GetCapturedStdout(),
            "thread 00% -5000000000 z   1.50\nthread 01% -5000000000 z   1.50\n");
}

}  // namespace

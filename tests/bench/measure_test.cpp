#include "bench/sweep/measure.h"

#include <cmath>

#include "bench/contest/estimate.h"
#include "bench/sweep/point_runner.h"
#include "core/attention/seeded_tokens.h"
#include "kernels/registry.h"
#include "tests/support/assertions.h"
#include "tests/support/cells.h"

namespace attnlab {
namespace {

using testing::HasSubstr;

/// The reference kernel, with something done to the buffers after each attend.
class TamperedKernel final : public Kernel {
 public:
  using Tamper = std::function<void(const Problem&, const Buffers&)>;

  explicit TamperedKernel(Tamper tamper)
      : Kernel(make_reference_kernel()->info(), cpu_device()), tamper_(std::move(tamper)) {}
  void merge(const Merge& /*merge*/) const override {}

 private:
  struct TamperedPlan final : Plan {
    TamperedPlan(const Problem& planned, const Tamper& after) : problem(planned), tamper(after) {}
    int64_t workspace_bytes() const override { return 0; }
    std::string variant() const override { return "tampered"; }
    void append(const Buffers& buffers) override { right->append(buffers); }
    void attend(const Buffers& buffers) override {
      right->attend(buffers);
      tamper(problem, buffers);
    }

    const Problem& problem;
    const Tamper& tamper;
    std::unique_ptr<Plan> right = make_reference_kernel()->plan(problem);
  };

  std::unique_ptr<Plan> make_plan(const Problem& problem) const override {
    return std::make_unique<TamperedPlan>(problem, tamper_);
  }

  Tamper tamper_;
};

const Point small_point{.layer = {2, 1, 8, 8, DType::f32, DType::f32},
                        .run = {.chunk = 4},
                        .batch = 2,
                        .context = 3,
                        .prompt = 10,
                        .decode = 2};

std::vector<PhaseResult> measure_tampered(const TamperedKernel::Tamper& tamper) {
  return measure(TamperedKernel(tamper), small_point, {.repeats = 2});
}

// With one key the output is its value, so the error is that of rounding the values.
TEST(Measure, QuantizationErrorIsAColumnOfItsOwn) {
  Point point{.layer = {1, 1, 8, 8, DType::f32, DType::f32}, .decode = 1};
  const auto first_row = [&] {
    return make_row(point, measure(*make_reference_kernel(), point, {.repeats = 0})[0], {}, {});
  };
  EXPECT_EQ(cell(first_row(), "quantization_error_pct"), "");

  std::vector<double> values(8);
  widen(DType::f32, SeededTokens(point.layer, 0).value(0, 0), values);
  double error = 0;
  double size = 0;
  for (const double value : values) {
    error = std::hypot(error, rounded(DType::fp8, value) - value);
    size = std::hypot(size, value);
  }
  point.layer.kv_dtype = DType::fp8;
  const Row row = first_row();
  EXPECT_NEAR(number(row, "quantization_error_pct"), 100 * error / size, 0.001);
  EXPECT_EQ(cell(row, "status"), "ok");
}

TEST(Measure, TimesEveryPhaseOfARightKernel) {
  for (const PhaseResult& result : measure_tampered([](const Problem&, const Buffers&) {})) {
    EXPECT_EQ(result.status, Status::ok) << result.reason;
    EXPECT_THAT(result.seconds, testing::ElementsAre(testing::Gt(0), testing::Gt(0)));
  }
}

TEST(Measure, WrongPhaseHasAReasonAndNoTime) {
  const auto results = measure_tampered([](const Problem& problem, const Buffers& buffers) {
    if (problem.sequences[0].q_offset == 7) static_cast<float*>(buffers.out)[5 * 16 + 9] += 0.01F;
  });
  const Row row = make_row(small_point, results[0], {}, {});
  EXPECT_EQ(cell(row, "status"), "wrong");
  EXPECT_THAT(cell(row, "reason"), HasSubstr("request 1, query 8: out at head 1, channel 1"));
  EXPECT_EQ(cell(row, "time_us"), "");
  EXPECT_EQ(results[1].status, Status::ok);
}

Point mixed_point(const Spec& spec) {
  Point point = small_point;
  point.layer.spec = spec;
  point.prompt = 4;
  point.mixed = 3;
  return point;
}

TEST(Measure, MixedRequestsDecodeInThePromptsStep) {
  std::set<std::vector<std::pair<int64_t, int64_t>>> steps;
  const TamperedKernel watched([&](const Problem& problem, const Buffers&) {
    std::vector<std::pair<int64_t, int64_t>> lengths;
    for (const Sequence& each : problem.sequences) lengths.emplace_back(each.q_len, each.kv_len);
    steps.insert(lengths);
  });
  const Point point = mixed_point({});
  const Row row = make_row(point, measure(watched, point, {.repeats = 2})[0], {}, {});
  EXPECT_EQ(steps,
            (decltype(steps){
                {{4, 7}, {4, 7}, {1, 4}, {1, 4}, {1, 4}}, {{1, 8}, {1, 8}}, {{1, 9}, {1, 9}}}));
  EXPECT_EQ(number(row, "rows_checked"), 11);
  EXPECT_EQ(number(row, "flops"), (2 * (4 + 5 + 6 + 7) + 3 * 4) * 2 * 4 * 8);
  EXPECT_NEAR(number(row, "tokens_per_s") * number(row, "time_us") / 1e6, 11, 0.1);
}

TEST(Measure, AMixedRequestIsJudgedOnItsOwnKeys) {
  const TamperedKernel spoils_the_last([](const Problem& problem, const Buffers& buffers) {
    static_cast<float*>(buffers.out)[problem.sequences.back().q_begin * 16] += 0.01F;
  });
  for (const Spec& spec : {Spec{}, Spec{.causal = false}}) {
    for (const PhaseResult& result :
         measure(*make_reference_kernel(), mixed_point(spec), {.repeats = 0}))
      EXPECT_EQ(result.status, Status::ok) << result.reason;
    EXPECT_THAT(measure(spoils_the_last, mixed_point(spec), {.repeats = 0})[0].reason,
                HasSubstr("request 4, query 3"));
  }
}

/// The reference kernel, but that a plan does one of its jobs only once.
class LazyKernel final : public Kernel {
 public:
  explicit LazyKernel(Phase shirked)
      : Kernel(make_reference_kernel()->info(), cpu_device()), shirked_(shirked) {}
  void merge(const Merge& /*merge*/) const override {}

 private:
  struct LazyPlan final : Plan {
    LazyPlan(const Problem& problem, Phase phase)
        : right(make_reference_kernel()->plan(problem)), shirked(phase) {}
    int64_t workspace_bytes() const override { return 0; }
    std::string variant() const override { return "lazy"; }
    void append(const Buffers& buffers) override {
      if (shirked != Phase::append || calls++ == 0) right->append(buffers);
    }
    void attend(const Buffers& buffers) override {
      if (shirked == Phase::append || calls++ == 0) right->attend(buffers);
    }

    std::unique_ptr<Plan> right;
    Phase shirked;
    int calls = 0;
  };

  std::unique_ptr<Plan> make_plan(const Problem& problem) const override {
    return std::make_unique<LazyPlan>(problem, shirked_);
  }

  Phase shirked_;
};

TEST(Measure, WorkThatOnlyTheFirstCallDoesIsWrong) {
  for (const bool verified_before : {false, true}) {
    for (const Phase phase : {Phase::prefill, Phase::append}) {
      const PhaseResult result = measure(LazyKernel(phase), small_point,
                                         {.repeats = 1, .verified_before = verified_before})
                                     .at(static_cast<size_t>(phase));
      EXPECT_EQ(result.status, Status::wrong);
      EXPECT_THAT(result.seconds, testing::IsEmpty());
    }
  }
  EXPECT_THAT(measure(LazyKernel(Phase::prefill), small_point, {.repeats = 1})[0].reason,
              HasSubstr("not when called again"));
}

TEST(Measure, ARememberedVerdictCoversOnlyTheSameOutput) {
  float error = 0;
  const TamperedKernel kernel(
      [&](const Problem&, const Buffers& buffers) { *static_cast<float*>(buffers.out) += error; });
  Memo memo;
  const auto prefill = [&] { return measure(kernel, small_point, {.repeats = 1}, memo)[0]; };
  EXPECT_EQ(prefill().verification.rows_checked, 20);
  EXPECT_EQ(prefill().verification.rows_checked, 20);
  error = 0.01F;
  EXPECT_EQ(prefill().status, Status::wrong);
}

TEST(Measure, ATimeFarBeyondTheMachineIsNotOk) {
  Point point = small_point;
  point.kernel = {"cpu", DeviceKind::cpu};
  const PhaseResult exaflop{
      .verification = {.rows_checked = 1}, .effort = {.flops = 1e18}, .seconds = {1}};
  MachineLimits machine;
  const Row row = make_rows(point, {exaflop}, {cpu_device().info()}, machine)[0];
  EXPECT_EQ(cell(row, "status"), "skipped");
  EXPECT_THAT(cell(row, "reason"), HasSubstr("too fast to believe"));
  EXPECT_EQ(cell(row, "time_us"), "");
}

TEST(Measure, APeakThatTheCpuKernelPassesIsMeasuredAgain) {
  Point point = small_point;
  point.kernel = {"cpu", DeviceKind::cpu};
  const PhaseResult result{
      .verification = {.rows_checked = 1}, .effort = {.flops = 150e9}, .seconds = {1}};
  static int calls;
  calls = 0;
  MachineLimits machine(
      [](DeviceKind, DType, const KernelOptions&) { return ++calls == 1 ? 100e9 : 200e9; });
  const Row row = make_rows(point, {result}, {cpu_device().info()}, machine)[0];
  EXPECT_EQ(row[column::pct_of_limit], 75);
}

TEST(Measure, ReadsAppendedKeysBack) {
  const auto results = measure_tampered([](const Problem& problem, const Buffers& buffers) {
    if (problem.sequences[0].q_offset != 14) return;
    static_cast<float*>(buffers.v_cache)[buffers.page_table[0] * problem.pages.v.page + 14 * 8] = 0;
  });
  EXPECT_EQ(results[1].status, Status::ok);
  EXPECT_THAT(results[2].reason,
              HasSubstr("did not put value 14 of request 0 where the strides say"));
}

TEST(Measure, WritePastTheOutputIsWrong) {
  const auto results = measure_tampered([](const Problem& problem, const Buffers& buffers) {
    buffers.lse[problem.query_tokens() * 2] = 0;
  });
  EXPECT_EQ(results[0].status, Status::wrong);
  EXPECT_THAT(results[0].reason, HasSubstr("wrote past the end of lse"));
}

TEST(Executor, AuditFindsAWriteIntoAStrideGap) {
  const TamperedKernel kernel(
      [](const Problem&, const Buffers& buffers) { static_cast<float*>(buffers.k_cache)[8] = 0; });
  Point point = small_point;
  point.run.cache = {.token_pad = 1, .audit = true};
  EXPECT_THAT(measure(kernel, point, {})[0].reason, HasSubstr("changed element 8 of the cache"));
}

TEST(Timer, MedianAndSpreadShrugOffAnOutlier) {
  EXPECT_EQ(median({4, 1, 3, 2}), 2.5);
  EXPECT_DOUBLE_EQ(relative_spread({9, 10, 11, 10.5, 1000}), 0.5 / 10.5);
}

}  // namespace
}  // namespace attnlab

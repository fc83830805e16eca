// What a sweep asks of a GPU's host: its calls to the device, its oracle and its planning.
#include <thread>

#include "bench/sweep/measure.h"
#include "kernels/registry.h"
#include "tests/support/assertions.h"

namespace attnlab {
namespace {

/// Host memory that passes for a GPU's, and counts the copies and fills.
class CountingGpu final : public Device {
 public:
  int64_t calls = 0;
  int64_t room = int64_t{1} << 30;

  const DeviceInfo& info() const override { return info_; }
  int64_t free_bytes() const override { return room; }
  Memory allocate(int64_t bytes) override { return cpu_device().allocate(bytes); }
  void copy(void* to, const void* from, int64_t bytes) override {
    ++calls;
    cpu_device().copy(to, from, bytes);
  }
  void fill(void* to, std::uint8_t value, int64_t bytes) override {
    ++calls;
    cpu_device().fill(to, value, bytes);
  }
  void* stream() const override { return nullptr; }
  void synchronize() override {}
  double time(const std::function<void()>& work) override { return cpu_device().time(work); }
  void evict_caches() override {}
  std::optional<Counters> take_counters() override { return std::nullopt; }

 private:
  DeviceInfo info_{DeviceKind::gpu};
};

/// The reference kernel on another device, which tells of each plan.
class WatchedKernel final : public Kernel {
 public:
  using Watch = std::function<void(const Problem&)>;

  WatchedKernel(Device& device, Watch watch, Origin origin = Origin::attnlab)
      : Kernel(info_of(origin), device), watch_(std::move(watch)) {}
  void merge(const Merge& /*merge*/) const override {}

 private:
  static KernelInfo info_of(Origin origin) {
    KernelInfo info = make_reference_kernel()->info();
    info.origin = origin;
    return info;
  }

  std::unique_ptr<Plan> make_plan(const Problem& problem) const override {
    watch_(problem);
    return make_reference_kernel()->plan(problem);
  }

  Watch watch_;
};

Point point_with_context() {
  return {.layer = {4, 4, 8, 8, DType::f32, DType::f32},
          .run = {.chunk = 16},
          .batch = 2,
          .context = 100,
          .prompt = 20,
          .decode = 2};
}

void expect_all_ok(const std::vector<PhaseResult>& results) {
  for (const PhaseResult& result : results) EXPECT_EQ(result.status, Status::ok) << result.reason;
}

TEST(Stretches, NeighboursTravelTogetherAndWhatLiesBetweenStays) {
  CountingGpu gpu;
  std::vector<std::byte> memory(1 << 20);
  for (size_t i = 0; i < memory.size(); ++i) memory[i] = std::byte(i % 251);
  std::vector<std::byte> expected = memory;
  const std::vector<Stretch> stretches{{900'000, 2}, {10, 3}, {900'002, 1}, {2, 2}};

  std::vector<std::byte> packed;
  for (const auto [at, bytes] : stretches) {
    packed.insert(packed.end(), &expected[at], &expected[at + bytes]);
    std::fill_n(&expected[at], bytes, std::byte{255});
  }
  EXPECT_EQ(read_stretches(gpu, memory.data(), stretches), packed);
  EXPECT_EQ(std::exchange(gpu.calls, 0), 2);
  fill_stretches(gpu, memory.data(), stretches, 255);
  EXPECT_TRUE(memory == expected);
  EXPECT_EQ(gpu.calls, 3);
}

TEST(HostWork, AnAuditMakesNoCallForEachToken) {
  for (const Layout layout : {Layout::nhd, Layout::hnd}) {
    CountingGpu gpu;
    const Point point{.layer = {4, 4, 8, 8, DType::f32, DType::f32, 1, 1, {.window = 8}},
                      .run = {.cache = {.layout = layout, .token_pad = 1, .audit = true}},
                      .prompt = 200};
    expect_all_ok(measure(WatchedKernel(gpu, [](const Problem&) {}), point, {.repeats = 0}));
    EXPECT_LT(gpu.calls, 40);
  }
}

TEST(HostWork, LaterRoundsGetTheContextByOneCopy) {
  Point windowed = point_with_context();
  windowed.layer.spec.window = 24;
  Point decode_only = point_with_context();
  decode_only.prompt = 0;
  const auto appended_again = [](const Point& point, Origin origin, bool has_room) {
    CountingGpu gpu;
    if (!has_room) gpu.room = 3 * memory_need(point).device;
    int64_t appended = 0;
    const WatchedKernel kernel(
        gpu, [&](const Problem& problem) { appended += problem.appended_tokens(); }, origin);
    Memo memo;
    for (int round = 0; round < 3; ++round) {
      appended = 0;
      memo.verdicts = {};  // so that the oracle judges every round
      expect_all_ok(measure(kernel, point, {.repeats = 1}, memo));
    }
    return appended / point.batch;
  };
  for (const Point& point : {point_with_context(), windowed, decode_only}) {
    EXPECT_EQ(appended_again(point, Origin::attnlab, true), point.prompt + point.decode);
    EXPECT_EQ(appended_again(point, Origin::attnlab, false), point.length());
    EXPECT_EQ(appended_again(point, Origin::user, true), point.length());
  }
}

TEST(HostWork, RivalsAndWorkloadsAreJudgedAsIfAlone) {
  std::vector<Point> points(5, point_with_context());
  points[1].run.chunk = 7;
  points[2].batch = 3;
  points[3].layer.spec.window = 9;
  points[4].layer.kv_dtype = DType::fp8;
  Memo memo;
  const auto kernel = make_reference_kernel();
  for (const int64_t seed : {0, 1}) {
    for (const Point& point : points) {
      const MeasureOptions options{.seed = seed, .repeats = 0};
      const Verification shared = measure(*kernel, point, options, memo)[0].verification;
      const Verification alone = measure(*kernel, point, options)[0].verification;
      EXPECT_EQ(shared.fault, "");
      EXPECT_NEAR(shared.error_ratio, alone.error_ratio, 1e-6);
      EXPECT_NEAR(shared.quantization_squares, alone.quantization_squares, 1e-9);
    }
  }
}

TEST(KnownAnswers, AskTheOracleOnlyForNewPositions) {
  std::vector<int64_t> asked;
  const auto oracle = [&](std::span<const int64_t> positions) {
    asked.assign(positions.begin(), positions.end());
    return Expected{.q_heads = 1, .v_dim = 1, .out = {positions.begin(), positions.end()}};
  };
  using testing::ElementsAre;
  KnownAnswers answers;
  answers.find_or_ask("a", std::vector<int64_t>{3, 5}, oracle);
  EXPECT_THAT(answers.find_or_ask("a", std::vector<int64_t>{5, 4, 3}, oracle).out,
              ElementsAre(5, 4, 3));
  EXPECT_THAT(asked, ElementsAre(4));
  answers.find_or_ask("b", std::vector<int64_t>{3}, oracle);
  EXPECT_THAT(asked, ElementsAre(3));
}

TEST(PlanTime, SumsThePhasesStepsAndLeavesOutFirstUse) {
  using std::chrono::milliseconds;
  bool is_first = true;
  const WatchedKernel kernel(cpu_device(), [&](const Problem& problem) {
    if (problem.query_tokens() == 0) return;
    std::this_thread::sleep_for(milliseconds(std::exchange(is_first, false) ? 1000 : 20));
  });
  Point point = point_with_context();
  point.decode = 0;
  const std::vector<PhaseResult> results = measure(kernel, point, {.repeats = 3});
  EXPECT_GE(results[0].plan_seconds.value_or(0), 2 * 0.020);
  EXPECT_LT(results[0].plan_seconds.value_or(0), 0.5);
  EXPECT_EQ(results[1].plan_seconds, std::nullopt);
  EXPECT_EQ(measure(kernel, point, {.repeats = 0})[0].plan_seconds, std::nullopt);
}

}  // namespace
}  // namespace attnlab

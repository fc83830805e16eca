// The emulated device, as a front that has no CUDA would use it.
#include "emulator/device/device.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>

namespace attnlab::emulator {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::StartsWith;
using testing::Throws;
using testing::ThrowsMessage;

constexpr const char* ptx = R"(.version 8.0 .target sm_80 .address_size 64
  .global .u32 offset = 100;
  .visible .entry add(.param .u32 addend, .param .u64 values) {
    .reg .b32 %r<3>; .reg .b64 %d;
    ld.param.u64 %d, [values]; mov.u32 %r0, %tid.x; mad.wide.u32 %d, %r0, 4, %d;
    ld.global.u32 %r0, [%d]; ld.param.u32 %r1, [addend]; ld.global.u32 %r2, [offset];
    add.u32 %r0, %r0, %r1; add.u32 %r0, %r0, %r2; st.global.u32 [%d], %r0;
  }
  .visible .entry tiled() .maxntid 512 { .shared .b8 tile[1024]; bar.sync 0; }
  .visible .entry exactly_64() .reqntid 64 { ret; }
  .visible .entry unknown() { frobnicate; })";

auto refuses(const std::string& part, Refusal::Cause cause = Refusal::bad_value) {
  return AllOf(ThrowsMessage<Refusal>(HasSubstr(part)),
               Throws<Refusal>(Field(&Refusal::cause, cause)));
}

class EmulatedDevice : public testing::Test {
 protected:
  void add(uint32_t addend, uint64_t values, uint32_t threads) {
    const struct {
      uint32_t addend;
      uint64_t values;
    } arguments{addend, values};
    device.launch(module->kernel("add"), {.block = {threads}},
                  std::as_bytes(std::span(&arguments, 1)));
  }

  auto launching(const char* name, LaunchShape shape) {
    return [this, name, shape] { device.launch(module->kernel(name), shape, {}); };
  }

  std::vector<uint32_t> words_at(uint64_t address, size_t count) {
    std::vector<uint32_t> words(count);
    std::memcpy(words.data(), device.bytes(address, 4 * count), 4 * count);
    return words;
  }

  Device device;
  std::unique_ptr<LoadedModule> module = device.load(ptx);
};

TEST_F(EmulatedDevice, LaunchesAKernelByNameOnItsOwnMemory) {
  const uint64_t values = device.allocate(MemoryKind::device, 12);
  device.fill(values, 8, 0);
  add(5, values, 2);
  EXPECT_THAT(words_at(values, 3), ElementsAre(105, 105, UINT32_MAX));

  device.fill(module->variable("offset")->address(), 4, 0);
  add(5, values, 1);
  EXPECT_THAT(words_at(values, 2), ElementsAre(110, 105));
}

TEST_F(EmulatedDevice, LogsEachLaunchWithItsOwnCounts) {
  const std::string path = testing::TempDir() + "launches-" + std::to_string(getpid());
  device.configuration().launch_log = path;
  add(0, device.allocate(MemoryKind::device, 64), 16);
  launching("tiled", {.grid = {2, 3}, .block = {64}, .dynamic_shared_bytes = 16})();

  std::vector<std::string> lines(3);
  std::ifstream log(path);
  for (std::string& line : lines) std::getline(log, line);
  std::filesystem::remove(path);
  EXPECT_THAT(lines, ElementsAre(AllOf(StartsWith(R"({"kernel": "add", "blocks": 1, )"),
                                       HasSubstr(R"("sectors_read": 3,)")),
                                 AllOf(HasSubstr(R"("blocks": 6, "threads": 64, )"),
                                       HasSubstr(R"("sectors_read": 0,)")),
                                 ""));

  device.configuration().launch_log = path + "/no/folder";
  EXPECT_THAT(launching("tiled", {}), refuses("cannot write"));
}

TEST_F(EmulatedDevice, KernelsReachHostMemoryOnlyWhereAndWhileItIsMapped) {
  uint32_t values[] = {1, 2, 3};
  const auto address = reinterpret_cast<uint64_t>(values);
  EXPECT_THAT([&] { add(0, address, 1); }, ThrowsMessage<Fault>(HasSubstr("host pointer")));

  device.map_host(values, 8);
  EXPECT_EQ(device.kind_at(address + 7), MemoryKind::registered);
  EXPECT_EQ(device.kind_at(address + 8), std::nullopt);
  EXPECT_THAT([&] { device.map_host(values + 1, 4); }, refuses("only once"));
  EXPECT_THAT([&] { add(0, address, 3); },
              ThrowsMessage<Fault>(AllOf(StartsWith("out-of-bounds access in add"),
                                         HasSubstr("offset 8 of an allocation of 8 bytes"))));
  add(0, address, 2);
  EXPECT_THAT(values, ElementsAre(201, 202, 3));  // the faulty launch went on

  device.release(MemoryKind::registered, address);
  EXPECT_THROW(add(0, address, 1), Fault);
}

TEST_F(EmulatedDevice, RefusesRangesAndReleasesThatMatchNoAllocation) {
  const uint64_t address = device.allocate(MemoryKind::device, 16);
  EXPECT_THAT([&] { device.bytes(address + 8, 9); }, refuses("9 bytes at offset 8"));
  EXPECT_THAT([&] { device.fill(address, 17, 0); }, refuses("17 bytes at offset 0"));
  EXPECT_THAT([&] { device.release(MemoryKind::device, address + 1); }, refuses("not the start"));
  EXPECT_THAT([&] { device.release(MemoryKind::pinned, address); }, refuses("of that kind"));
  EXPECT_THAT([&] { device.allocate(MemoryKind::registered, 1); }, refuses("not allocated"));
  device.release(MemoryKind::device, address);
  EXPECT_THAT([&] { device.bytes(address, 1); }, refuses("freed memory"));
}

TEST_F(EmulatedDevice, AModuleGivesItsVariablesBack) {
  EXPECT_EQ(device.free_bytes(), Card::memory_bytes - 4);
  module.reset();
  EXPECT_EQ(device.free_bytes(), Card::memory_bytes);
}

TEST_F(EmulatedDevice, NamesWhatIsWrongWithCode) {
  EXPECT_THAT([&] { device.load("int main"); }, ThrowsMessage<CodeError>(HasSubstr("'int main'")));
  EXPECT_THAT(launching("absent", {}), ThrowsMessage<CodeError>(HasSubstr("no kernel absent")));
  EXPECT_THAT(launching("unknown", {}),
              ThrowsMessage<CodeError>(StartsWith("cannot run unknown: frobnicate")));
}

TEST_F(EmulatedDevice, RefusesALaunchBeyondTheLimitsAndCountsNothing) {
  EXPECT_THAT(launching("add", {}), refuses("add takes 16 bytes of arguments, not 0"));
  EXPECT_THAT(launching("tiled", {.grid = {0}}), refuses("a grid is", Refusal::bad_shape));
  EXPECT_THAT(launching("tiled", {.block = {33, 32}}), refuses("a block has", Refusal::bad_shape));
  EXPECT_THAT(launching("tiled", {.block = {513}}), refuses("launch bounds say 512"));
  EXPECT_THAT(launching("exactly_64", {.block = {32}}), refuses("launch bounds say 64"));
  module->kernel("tiled").from_ptxas = KernelResources{.registers = 255};
  EXPECT_THAT(launching("tiled", {.block = {257}}),
              refuses("255 registers each", Refusal::too_many_registers));
  const attnlab_emulator_counters counted = device.take_counters();
  EXPECT_EQ(counted.instructions + counted.registers + counted.shared_bytes, 0);
}

TEST_F(EmulatedDevice, SharedMemoryPast48KibibytesNeedsAnOptInThatTheCardAllows) {
  Kernel& kernel = module->kernel("tiled");
  EXPECT_EQ(kernel.max_dynamic_shared(), 47 << 10);
  const auto launch = launching("tiled", {.dynamic_shared_bytes = 200 << 10});
  EXPECT_THAT(launch, refuses("over its limit of 48128"));
  EXPECT_THAT([&] { kernel.opt_in_to_shared(card_for(80), 200 << 10); },
              refuses("up to 165888 bytes"));
  kernel.opt_in_to_shared(card_for(90), 200 << 10);
  launch();
  EXPECT_EQ(device.take_counters().shared_bytes, 201 << 10);
  EXPECT_EQ(kernel.resident_blocks(card_for(90), 32, 100 << 10), 2);
}

TEST_F(EmulatedDevice, SumsTheCountsKeepsTheLargestResourcesAndStartsAgain) {
  module->kernel("tiled").from_ptxas = KernelResources{40, 8, 1024};
  launching("tiled", {.grid = {3}, .block = {64}, .dynamic_shared_bytes = 16})();
  launching("tiled", {.grid = {2}, .block = {64}})();
  launching("exactly_64", {.block = {64}})();
  const attnlab_emulator_counters counted = device.take_counters();
  EXPECT_EQ(counted.barriers, 5);
  EXPECT_EQ(counted.registers, 40);
  EXPECT_EQ(counted.spill_bytes, 8);
  EXPECT_EQ(counted.shared_bytes, 1040);

  const attnlab_emulator_counters afterwards = device.take_counters();
  EXPECT_EQ(afterwards.size, sizeof afterwards);
  EXPECT_EQ(afterwards.barriers + afterwards.registers, 0);
}

TEST_F(EmulatedDevice, BecomesAnH100ForCodeThatNeedsOneUnlessItsCardIsNamed) {
  device.expect_code_for(80);
  EXPECT_EQ(device.card().architecture, 80);
  device.expect_code_for(90);
  device.expect_code_for(80);
  EXPECT_EQ(device.card().architecture, 90);

  Device named({.architecture = 80});
  named.expect_code_for(90);
  EXPECT_EQ(named.card().architecture, 80);
}

TEST(TensorMap, RefusesWhatTmaCannotCopy) {
  const TensorMap map{.address = 4096,
                      .extents = {100, 7},
                      .strides = {208},
                      .box = {32, 4},
                      .last_axis = 1,
                      .element_code = 1,
                      .swizzle_code = 2};
  map.validate();
  const auto with = [&]<class T>(T TensorMap::*field, std::type_identity_t<T> value) {
    TensorMap changed = map;
    changed.*field = value;
    return [changed] { changed.validate(); };
  };
  EXPECT_THAT(with(&TensorMap::last_axis, 5), refuses("the rank"));
  EXPECT_THAT(with(&TensorMap::strides, {200}), refuses("a stride"));
  EXPECT_THAT(with(&TensorMap::address, 8), refuses("aligned to 16"));
  EXPECT_THAT(with(&TensorMap::swizzle_code, 4), refuses("no such swizzle"));
  EXPECT_THAT(with(&TensorMap::swizzle_code, 1), refuses("wider than the swizzle"));
  EXPECT_THAT(with(&TensorMap::swizzle_code, 3), refuses("narrower", Refusal::not_emulated));
}

TEST_F(EmulatedDevice, AViewHasOnlyItsOwnElements) {
  alignas(16) uint32_t table[4][8] = {};
  const uint64_t columns = device.map_view({.start = reinterpret_cast<std::byte*>(&table[0][2]),
                                            .element_bytes = 4,
                                            .axes = {{4, 32}, {1, 0}, {3, 4}},
                                            .name = "argument k",
                                            .misalignment = 8});
  add(1, columns + 32, 3);
  EXPECT_THAT(table[1], ElementsAre(0, 0, 101, 101, 101, 0, 0, 0));
  EXPECT_THAT([&] { add(1, columns, 4); },
              ThrowsMessage<Fault>(HasSubstr("element 3 of argument k, of shape [4, 1, 3]")));
  EXPECT_THAT([&] { add(1, columns - 4, 1); }, ThrowsMessage<Fault>(HasSubstr("element -1 of")));
  EXPECT_THAT([&] { add(1, columns + 128, 1); }, ThrowsMessage<Fault>(HasSubstr("element 32 of")));
  EXPECT_EQ(table[0][5], 0);
}

TEST(Cards, HaveTheirOwnLimits) {
  EXPECT_EQ(card_for(75).shared_with_opt_in(), 64 << 10);
  EXPECT_EQ(card_for(86).shared_with_opt_in(), 99 << 10);
  EXPECT_EQ(Device({.architecture = 89, .processors = 3}).card().processors, 3);
  EXPECT_THROW(card_for(100), std::invalid_argument);
  EXPECT_THAT([] { Device({.architecture = 75}).load(ptx); },
              ThrowsMessage<CodeError>(HasSubstr("is for sm_80")));
}

}  // namespace
}  // namespace attnlab::emulator

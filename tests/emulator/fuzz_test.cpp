// Seeded changes to PTX that is right. Each must be refused with its line, or decode and run.
#include <gmock/gmock.h>

#include <cstdlib>
#include <random>

#include "emulator/ptx/lexer.h"
#include "tests/emulator/hopper_ptx.h"

namespace attnlab::emulator {
namespace {

/// Some of each kind of declaration, operand and instruction.
std::string fuzz_sample() {
  return PtxKernel{
      .body = with_mbarrier() + expect_bytes(128) + load_range(128) + await_phase(0) + R"(
    .local .align 8 .b8 own[16]; st.local.v2.u32 [own+8], {%t, 0x10}; mov.b64 {%r0, %r1}, %data;
    targets: .branchtargets one, two; and.b32 %r2, %t, 1; brx.idx %r2, targets;
    one: setp.lt.f32 %p0|%p1, 0f3F800000, 1.5; @!%p0 bra two; cvt.rn.f16x2.f32 %r3, %r0, %r1;
    two: { .param .b32 in; .param .b32 out; st.param.b32 [in], %t; call.uni (out), twice, (in); }
    shfl.sync.bfly.b32 %r4|%p2, %t, 1, 31, -1; atom.global.add.v2.f32 {%r5, _}, [table], {%r0, %r1};
    cp.async.ca.shared.global [%slot], [%mine], 4, 2; cp.async.wait_all; bar.sync 0;
    ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%r6, %r7}, [tile]; mapa.u64 %d1, %d2, 0;
    mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%r8, %r9, %r10, %r11}, {%r6, %r7}, {%r6}, {0, 0, 0, 0};
    fence.proxy.async; bar.sync 0; mov.u64 %d0, 8; wgmma.fence.sync.aligned;
    wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%r8, %r9, %r10, %r11}, %d0, %d0, 0, 1, 1, 0, 0;
    wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; barrier.cluster.arrive;
    @%p7 tensormap.replace.tile.box_dim.shared::cta.b1024.b32 [stage+1024], 1, 8;
    cp.async.bulk.prefetch.tensor.2d.L2.global [%data, {0, %t}]; bar.red.popc.u32 %r0, 1, %p7;)",
      .declarations = R"(.global .align 8 .u64 table[2] = {generic(table)+8, 0x10};
    .extern .shared .b8 rest[]; /* } */ .section .debug { .b8 1 }
    .func (.param .b32 y) twice(.param .b32 x) { .reg .b32 %x; ld.param.b32 %x, [x];
      shl.b32 %x, %x, 1; st.param.b32 [y], %x; ret; })"}
      .text();
}

std::string mutated(const std::string& text, std::mt19937_64& random) {
  std::vector<std::string_view> tokens;
  for (Lexer lexer(text, 1); !lexer.at_end();) tokens.push_back(lexer.next());
  const auto any_token = [&] { return tokens[random() % tokens.size()]; };
  const std::array<std::string, 10> odd{
      "0", "-1", "4294967295", "18446744073709551615", "68719476735",
      "",  "\"", "\xFF",       std::string(1, '\0'),   std::string(9000, '[')};
  const std::string_view victim = any_token(), donor = any_token();
  std::string replacement(donor);
  switch (random() % 5) {
    case 0:
      replacement = odd[random() % odd.size()];
      break;
    case 1:
      replacement += " " + std::string(victim);
      break;
    case 2:  // swaps modifiers
      replacement = std::string(victim.substr(0, random() % (victim.size() + 1))) +
                    std::string(donor.substr(std::min(donor.rfind('.'), donor.size())));
      break;
    case 3:
      replacement = text.substr(donor.data() - text.data(), random() % 60);
      break;
    default:
      break;
  }
  return std::string(text).replace(victim.data() - text.data(), victim.size(), replacement);
}

enum class Fate { ran, faulted, refused };

Fate fate_of(const std::string& text) try {
  Device device({.settings = {.instruction_limit = 20'000}});
  const auto module = device.load(text);
  const uint64_t address = device.allocate(MemoryKind::device, 1024);
  device.launch(module->kernel("test"), {.block = {128}}, std::as_bytes(std::span(&address, 1)));
  return Fate::ran;
} catch (const Fault&) {
  return Fate::faulted;
} catch (const Refusal&) {
  return Fate::refused;
} catch (const CodeError& error) {
  EXPECT_THAT(error.what(), testing::ContainsRegex("line [0-9]+|has no kernel|is for sm_")) << text;
  return Fate::refused;
}

/// ATTNLAB_FUZZ_ROUNDS makes it longer.
TEST(Fuzz, ChangedPtxIsRefusedWithItsLineOrRuns) {
  const std::string sample = fuzz_sample();
  ASSERT_EQ(fate_of(sample), Fate::ran);
  const char* given = std::getenv("ATTNLAB_FUZZ_ROUNDS");
  std::map<Fate, int> fates;
  for (uint64_t round = 0; round < (given != nullptr ? std::stoull(given) : 4000); ++round) {
    std::mt19937_64 random(round);
    std::string text = mutated(sample, random);
    while (random() % 4 == 0) text = mutated(text, random);
    ++fates[fate_of(text)];
  }
  EXPECT_EQ(fates.size(), 3);
}

TEST(Fuzz, AnErrorNamesTheRightLine) {
  const auto error_in = [](const std::string& body) {
    try {
      Device().load(".version 8.0\n.target sm_80\n.entry k()\n{\n" + body)->kernel("k").program();
    } catch (const CodeError& error) {
      return std::string(error.what());
    }
    return std::string();
  };
  EXPECT_THAT(error_in("ret;\n/*\n*/ add.s32 1 2;\n}"), testing::HasSubstr("line 7:"));
  EXPECT_THAT(error_in("ret;\nfrobnicate;\n}"), testing::HasSubstr("line 6 of the PTX"));
  EXPECT_THAT(error_in("ret;\n}\n.global .u32 = 1;"), testing::HasSubstr("line 7:"));
  EXPECT_THAT(error_in("ret;\n"), testing::HasSubstr("line 4:"));
}

}  // namespace
}  // namespace attnlab::emulator

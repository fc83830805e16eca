#include <gmock/gmock.h>

#include "tests/emulator/ptx_kernel.h"

namespace attnlab::emulator {
namespace {

using testing::Each;
using testing::HasSubstr;

TEST(Decoding, NamesWhatItDoesNotKnow) {
  const std::pair<std::string, std::string> refusals[] = {
      {"\nfrobnicate.u32 %r0;",
       "cannot run test: frobnicate.u32: unknown instruction, at test.cu:2"},
      {"add.shiny.s32 %r0, 1, 2;", "add.shiny.s32: unknown modifier .shiny"},
      {"ld.global.shiny.u32 %r0, [%mine];", "unknown modifier .shiny"},
      {"add.rn.rz.f32 %r0, 1.0, 2.0;", "unknown modifier .rz"},
      {"div.s16x2 %r0, 1, 2;", "div.s16x2: unsupported type"},
      {"tcgen05.wait::ld.sync.aligned;", "unknown instruction"},
      {"mul.s32 %r0, 1, 2;", "needs one of .lo .hi .wide"},
      {"add.s32 %r0, 1;", "too few operands"},
      {"add.s32 %r0, 1, 2, 3;", "too many operands"},
      {"add.s64 %r0, 1, 2;", "wrong size"},
      {"mov.u32 %r32, 1;", "not a declared register"},
      {"mov.u32 %r0, %pm0;", "unsupported name %pm0"},
      {"bra nowhere;", "unknown label nowhere"},
      {"call %d0;", "calls through pointers"},
      {"call malloc;", "malloc is not defined"},
      {"add.s32 %r0 1, 2;", "expected ';' at '1, 2;'"},
      {".local .b8 huge[1000000];", "at most 512 KiB"},
  };
  for (const auto& [body, reason] : refusals)
    EXPECT_THAT(PtxKernel{body}.report(), HasSubstr(reason));
}

TEST(Decoding, RefusesRecursion) {
  PtxKernel kernel{.body = "call again;", .declarations = ".func again() { call again; }"};
  EXPECT_THAT(kernel.report(), HasSubstr("recursion (again)"));
}

TEST(Decoding, TextWithAnyCharacterMissingIsRefusedOrDecoded) {
  const std::string whole =
      PtxKernel{.body =
                    "L: @!%p0 ld.shared.v2.u32 {%r0, _}, [tile+8]; /* } */ setp.lt.f32 %p0|%p1, "
                    "0f3F800000, 1.5; @%p0 bra L;",
                .declarations = ".global .align 8 .u64 table[2] = {generic(table)+8, 0x10};"}
          .text();
  int refused = 0;
  for (size_t position = 0; position < whole.size(); ++position) {
    for (const std::string& text :
         {whole.substr(0, position), std::string(whole).erase(position, 1)}) {
      try {
        Device().load(text)->kernel("test").program();
      } catch (const CodeError&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, whole.size());
}

TEST(Decoding, AKernelThatIsNotLaunchedIsNotRead) {
  EXPECT_EQ((PtxKernel{.declarations = ".entry other() { this is { not } PTX }"}.report()), "");
}

TEST(Decoding, InnerScopesHideRegistersAndLabels) {
  EXPECT_THAT(r0_after(R"(mov.u32 %r0, 1;
      { .reg .b32 %r0; mov.u32 %r0, 50; bra done; trap; done: }
      { bra done; trap; done: add.u32 %r0, %r0, 2; })"),
              Each(3));
}

TEST(Decoding, VariablesStartWithTheirInitializersAndZeros) {
  PtxKernel kernel{
      .body = R"(ld.global.u64 %d0, [second]; ld.u32 %r0, [%d0]; ld.const.u32 %r1, [table+8];
                              add.u32 %r0, %r0, %r1; st.global.u32 [%mine], %r0;)",
      .declarations = ".const .u32 table[3] = {5, 7}; .global .u64 second = generic(table)+4;"};
  EXPECT_THAT(kernel.run(), Each(7));
}

TEST(Decoding, AFaultNamesTheChainOfInlinedCalls) {
  PtxKernel kernel{.body =
                       ".loc 1 30 2\n.loc 1 20 4, function_name f, inlined_at 1 30 2 .loc 1 10 1, "
                       "function_name g, inlined_at 1 20 4 trap;"};
  EXPECT_THAT(kernel.report(), HasSubstr("at test.cu:10 from test.cu:20 from test.cu:30:"));
}

}  // namespace
}  // namespace attnlab::emulator

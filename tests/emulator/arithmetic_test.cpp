// Single instructions on literals, against values worked out from the PTX manual's definitions.
#include <gtest/gtest.h>

#include "tests/emulator/ptx_kernel.h"

namespace attnlab::emulator {
namespace {

struct Sample {
  std::string statements;
  uint64_t expected;
};

/// The result is in whichever of %d0, %r0, %h0 and %p0 the statements mention first in this order.
void expect_results(std::initializer_list<Sample> samples) {
  for (const Sample& sample : samples) {
    const auto mentions = [&](const char* name) {
      return sample.statements.find(name) != std::string::npos;
    };
    std::string widen = "selp.u64 %d0, 1, 0, %p0;";
    if (mentions("%h0")) widen = "cvt.u64.u16 %d0, %h0;";
    if (mentions("%r0")) widen = "cvt.u64.u32 %d0, %r0;";
    if (mentions("%d0")) widen = "";
    const std::vector<uint32_t> words =
        PtxKernel{.body = sample.statements + ";" + widen + "st.global.u64 [%data], %d0;"}.run();
    const uint64_t result = uint64_t{words[1]} << 32 | words[0];
    EXPECT_EQ(result, sample.expected) << sample.statements << " gave 0x" << std::hex << result;
  }
}

TEST(Arithmetic, Integers) {
  expect_results({
      {"add.s32 %r0, 5, -7", 0xFFFFFFFE},
      {"add.u16 %h0, 0xFFFF, 2", 1},
      {"add.sat.s32 %r0, 0x7FFFFFFF, 1", 0x7FFFFFFF},
      {"sub.sat.s32 %r0, -2, 0x7FFFFFFF", 0x80000000},
      {"sub.s64 %d0, 0, 1", UINT64_MAX},
      {"mul.lo.s32 %r0, -3, 5", 0xFFFFFFF1},
      {"mul.hi.s32 %r0, -3, 5", 0xFFFFFFFF},
      {"mul.hi.u32 %r0, -3, 5", 4},
      {"mul.hi.u16 %h0, 0xFFFF, 0xFFFF", 0xFFFE},
      {"mul.hi.u64 %d0, -1, -1", UINT64_MAX - 1},
      {"mul.wide.s16 %r0, -2, 3", 0xFFFFFFFA},
      {"mul.wide.s32 %d0, -2, 0x40000000", 0xFFFFFFFF80000000},
      {"mad.wide.u32 %d0, 0xFFFFFFFF, 2, 3", 0x200000001},
      {"mul24.lo.s32 %r0, 0x1FFFFFF, 2", 0xFFFFFFFE},
      {"div.s32 %r0, -7, 2", 0xFFFFFFFD},
      {"rem.s32 %r0, -7, 2", 0xFFFFFFFF},
      {"div.u32 %r0, -7, 2", 0x7FFFFFFC},
      {"div.s32 %r0, 0x80000000, -1", 0x80000000},
      {"div.u32 %r0, 1, 0", 0xFFFFFFFF},
      {"min.s16 %h0, 0x8000, 1", 0x8000},
      {"max.u64 %d0, -1, 1", UINT64_MAX},
      {"abs.s32 %r0, -9", 9},
      {"neg.s64 %d0, 1", UINT64_MAX},
      {"sad.s32 %r0, -2, 5, 100", 107},
      {"dp4a.s32.u32 %r0, 0x000002FF, 0x000003FF, 1000", 751},
      {"add.cc.u32 %r1, -1, 1; addc.u32 %r0, 2, 3", 6},
      {"sub.cc.u32 %r1, 0, 1; subc.u32 %r0, 5, 3", 1},
      {"mad.lo.cc.u32 %r1, -1, -1, -1; madc.hi.u32 %r0, -1, -1, 0", 0xFFFFFFFF},
  });
}

TEST(Arithmetic, Bits) {
  expect_results({
      {"and.b32 %r1, 12, 10; or.b32 %r1, %r1, 1; xor.b32 %r0, %r1, 3", 10},
      {"not.b16 %h0, 1", 0xFFFE},
      {"mov.pred %p1, -1; not.pred %p0, %p1", 0},
      {"lop3.b32 %r0, 0xF0, 0xCC, 0xAA, 0x6A", 0x6A},
      {"shl.b32 %r0, 1, 32", 0},
      {"shl.b16 %h0, 3, 15", 0x8000},
      {"shl.b64 %d0, 1, 40", 0x10000000000},
      {"shr.s32 %r0, -8, 99", 0xFFFFFFFF},
      {"shr.u32 %r0, -8, 32", 0},
      {"shr.s16 %h0, 0x8000, 3", 0xF000},
      {"add.u16 %h1, 0xFFFF, 3; shr.u16 %h0, %h1, 1", 1},
      {"shf.l.wrap.b32 %r0, 0xA0000000, 1, 36", 0x1A},
      {"shf.r.clamp.b32 %r0, 7, 9, 36", 9},
      {"prmt.b32 %r0, 0x33221100, 0xF7665544, 0xF417", 0xFF4411F7},
      {"bfe.u32 %r0, 0xABCD, 4, 8", 0xBC},
      {"bfe.s32 %r0, 0xABCD, 4, 8", 0xFFFFFFBC},
      {"bfe.s32 %r0, 0x80000000, 40, 2", 0xFFFFFFFF},
      {"bfi.b32 %r0, 0x1FF, 0xA00B, 4, 8", 0xAFFB},
      {"popc.b64 %r0, -1", 64},
      {"clz.b32 %r0, 0", 32},
      {"bfind.s32 %r0, -5", 2},
      {"bfind.shiftamt.u32 %r0, 4", 29},
      {"bfind.u64 %r0, 0", 0xFFFFFFFF},
      {"brev.b32 %r0, 6", 0x60000000},
      {"mov.b32 %r0, {0x1234, 0xABCD}", 0xABCD1234},
      {"mov.b16 %h0, {0x134, 0x12}", 0x1234},
      {"mov.b32 %r0, {0x101, 2, 3, 4}", 0x04030201},
      {"mov.b64 %d0, {-1, 2}", 0x2FFFFFFFF},
      {"mov.b64 %d0, {1, 2, 3, 4}", 0x0004000300020001},
      {"mov.b64 {_, %r0}, 0x700000005", 7},
  });
}

TEST(Arithmetic, Floats) {
  expect_results({
      {"add.f32 %r0, 1.5, 0f3F000000", 0x40000000},
      {"add.rp.f32 %r0, 1.0, 0f00000001", 0x3F800001},
      {"sub.rz.f32 %r0, 1.0, 0f00000001", 0x3F7FFFFF},
      {"add.rm.f64 %d0, -1.0, 0d8000000000000001", 0xBFF0000000000001},
      {"mul.f32 %r0, 0f00800000, 0.5", 0x00400000},
      {"mul.ftz.f32 %r0, 0f80800000, 0.5", 0x80000000},
      {"mul.sat.f32 %r0, 3.0, 0.5", 0x3F800000},
      {"mul.f32 %r0, 0f7F800000, 0.0", 0x7FFFFFFF},
      {"fma.rn.f32 %r0, 0f3F800001, 0f3F800001, 0fBF800002", 0x28800000},
      {"div.rn.f32 %r0, 1.0, 3.0", 0x3EAAAAAB},
      {"div.rz.f32 %r0, 1.0, 3.0", 0x3EAAAAAA},
      {"div.approx.f32 %r0, 0f7F000000, 0f7F000000", 0},
      {"rcp.approx.ftz.f32 %r0, 0f00000001", 0x7F800000},
      {"sqrt.rn.f64 %d0, 4.0", 0x4000000000000000},
      {"rsqrt.approx.f32 %r0, 4.0", 0x3F000000},
      {"ex2.approx.f32 %r0, 0.5", 0x3FB504F3},
      {"ex2.approx.f32 %r0, -149.0", 1},
      {"ex2.approx.ftz.f32 %r0, -127.0", 0},
      {"ex2.approx.f32 %r0, 0fFF800000", 0},
      {"ex2.approx.f32 %r0, 128.0", 0x7F800000},
      {"ex2.approx.f32 %r0, 0fFFFFFFFF", 0x7FFFFFFF},
      {"lg2.approx.f32 %r0, 8.0", 0x40400000},
      {"cos.approx.f32 %r0, 0.0", 0x3F800000},
      {"tanh.approx.f32 %r0, -50.0", 0xBF800000},
      {"max.f32 %r0, 0f7FC00000, 2.0", 0x40000000},
      {"min.f32 %r0, 2.0, 0f7FC00000", 0x40000000},
      {"max.NaN.f32 %r0, 2.0, 0f7FC00000", 0x7FFFFFFF},
      {"min.f32 %r0, 0.0, -0.0", 0x80000000},
      {"max.f32 %r0, -0.0, 0.0", 0},
      {"copysign.f32 %r0, -1.0, 2.0", 0xC0000000},
  });
}

TEST(Arithmetic, Halves) {
  expect_results({
      {"add.f16x2 %r0, 0x40003C00, 0x40003800", 0x44003E00},
      {"mul.f16 %h0, 0x0400, 0x3800", 0x0200},
      {"mul.ftz.f16 %h0, 0x0400, 0x3800", 0},
      {"mul.ftz.f16 %h0, 0x0200, 0x4400", 0},
      {"add.sat.f16 %h0, 0x3C00, 0x3C00", 0x3C00},
      {"sub.bf16x2 %r0, 0x3F804000, 0x40003F80", 0xBF803F80},
      // The product 1.5 * (1 + 2^-7) is a tie, which the tiny addend breaks.
      {"fma.rn.bf16 %h0, 0x3FC0, 0x3F81, 0x8080", 0x3FC1},
      {"fma.rn.bf16 %h0, 0x3FC0, 0x3F81, 0x0000", 0x3FC2},
      {"fma.rn.bf16 %h0, 0x7F00, 0x7F00, 0x0000", 0x7F80},
      {"fma.rn.f16 %h0, 0x7C00, 0x3C00, 0x3C00", 0x7C00},
      {"fma.rn.relu.f16 %h0, 0xBC00, 0x3C00, 0", 0},
      {"max.f16x2 %r0, 0x7FFF3C00, 0xBC004000", 0xBC004000},
      {"neg.bf16x2 %r0, 0xBF803F80", 0x3F80BF80},
      {"ex2.approx.f16x2 %r0, 0xBC004000", 0x38004400},
  });
}

TEST(Arithmetic, Comparisons) {
  expect_results({
      {"setp.lt.s32 %p0, -1, 0", 1},
      {"setp.lt.u32 %p0, -1, 0", 0},
      {"setp.hs.u64 %p0, 5, 5", 1},
      {"setp.ne.b16 %p0, 0x10001, 1", 0},
      {"setp.ne.f32 %p0, 0f7FC00000, 1.0", 0},
      {"setp.neu.f32 %p0, 0f7FC00000, 1.0", 1},
      {"setp.geu.f64 %p0, 0.5, 1.0", 0},
      {"setp.nan.f32 %p0, 1.0, 0f7FC00000", 1},
      {"setp.eq.ftz.f32 %p0, 0f00000001, 0.0", 1},
      {"setp.gt.s32 %p1|%p0, 1, 2", 1},
      {"mov.pred %p1, 1; setp.eq.and.s32 %p0, 1, 1, !%p1", 0},
      {"mov.pred %p1, 1; setp.eq.xor.s32 %p0, 1, 2, %p1", 1},
      {"setp.lt.f16x2 %p1|%p0, 0x00004000, 0x3C003C00", 1},
      {"set.lt.u32.s32 %r0, 1, 2", 0xFFFFFFFF},
      {"set.lt.f32.s32 %r0, 1, 2", 0x3F800000},
      {"set.eq.f16x2.f16x2 %r0, 0x40000001, 0x40000002", 0x3C000000},
      {"mov.pred %p1, 0; selp.b64 %d0, 1, -1, %p1", UINT64_MAX},
      {"testp.subnormal.f32 %p0, 0f00000001", 1},
      {"testp.finite.f32 %p0, 0f7F800000", 0},
  });
}

TEST(Arithmetic, Conversions) {
  expect_results({
      {"cvt.s64.s32 %d0, -2", UINT64_MAX - 1},
      {"cvt.u64.s32 %d0, -2", UINT64_MAX - 1},
      {"cvt.s64.u32 %d0, -2", 0xFFFFFFFE},
      {"cvt.s32.s8 %r0, 0x180", 0xFFFFFF80},
      {"cvt.u16.s8 %r0, 0x80", 0xFF80},
      {"cvt.s8.u32 %r0, 0x180", 0xFFFFFF80},
      {"cvt.u32.u64 %r0, 0x500000007", 7},
      {"cvt.sat.u8.s32 %r0, 300", 255},
      {"cvt.sat.u32.s32 %r0, -4", 0},
      {"cvt.rzi.s32.f32 %r0, -2.75", 0xFFFFFFFE},
      {"cvt.rni.s32.f32 %r0, 2.5", 2},
      {"cvt.rpi.u32.f32 %r0, 0f00000001", 1},
      {"cvt.rpi.ftz.u32.f32 %r0, 0f00000001", 0},
      {"cvt.rzi.s32.f32 %r0, 0f7F800000", 0x7FFFFFFF},
      {"cvt.rzi.s32.f32 %r0, 0f7FC00000", 0},
      {"cvt.rzi.s64.f32 %d0, 0f7FC00000", 0x8000000000000000},
      {"cvt.rmi.f32.f32 %r0, -0.25", 0xBF800000},
      {"cvt.rn.f32.s32 %r0, 0x7FFFFFFF", 0x4F000000},
      {"cvt.rz.f32.u64 %r0, -1", 0x5F7FFFFF},
      {"cvt.sat.f32.f32 %r0, 0f7FC00000", 0},
      {"cvt.rn.f16.f32 %h0, 65520.0", 0x7C00},
      {"cvt.rz.f16.f32 %h0, 99999.0", 0x7BFF},
      {"cvt.rn.f16x2.f32 %r0, 1.0, 2.0", 0x3C004000},
      {"cvt.rn.relu.bf16x2.f32 %r0, 1.0, -2.0", 0x3F800000},
      {"cvt.rna.tf32.f32 %r0, 0f3F801000", 0x3F802000},
      {"cvt.rn.satfinite.e4m3x2.f32 %h0, 1000.0, -1.0", 0x7EB8},
      {"cvt.rn.satfinite.e4m3x2.f32 %h0, 0f7FC00000, 0f3B000000", 0x7F01},
      {"cvt.rn.satfinite.e5m2x2.f16x2 %h0, 0x7C003C00", 0x7B3C},
      {"cvt.rn.f16x2.e4m3x2 %r0, 0x7E01", 0x5F001800},
  });
}

TEST(Arithmetic, LoadsExtendAndAtomicsReturnTheOldValue) {
  const std::string own = "st.shared.u32 [%slot], 0x80FF; ";
  const std::string back =
      "; ld.shared.u32 %r1, [%slot]; mov.b64 %d1, {%r1, %r2}; setp.ne.u32 %p1, %t, 0; @%p1 exit; "
      "mov.b64 %d0, %d1";
  expect_results({
      {own + "ld.shared.s16 %d0, [%slot]", 0xFFFFFFFFFFFF80FF},
      {own + "ld.shared.v2.u8 {%h1, %r0}, [%slot]", 0x80},
      {own + "atom.shared.add.u32 %r2, [%slot], 1" + back, 0x80FF00008100},
      {own + "atom.shared.min.s32 %r2, [%slot], -1" + back, 0x80FFFFFFFFFF},
      {own + "atom.shared.min.u32 %r2, [%slot], -1" + back, 0x80FF000080FF},
      {own + "atom.shared.inc.u32 %r2, [%slot], 0x80FF" + back, 0x80FF00000000},
      {own + "atom.shared.dec.u32 %r2, [%slot], 9" + back, 0x80FF00000009},
      {own + "atom.shared.cas.b32 %r2, [%slot], 0x80FF, 3" + back, 0x80FF00000003},
      {own + "atom.shared.cas.b32 %r2, [%slot], 0x80FE, 3" + back, 0x80FF000080FF},
      {own + "atom.shared.add.noftz.f16x2 %r2, [%slot], 0x3C000100" + back, 0x80FF3C000001},
  });
}

TEST(Arithmetic, FormsOfQuantisedAndHopperKernels) {
  const std::pair<std::string, uint32_t> forms[] = {
      {"min.xorsign.abs.f32 %r0, -3.0, 448.0;", 0xC0400000},
      {"min.xorsign.abs.f32 %r0, -500.0, -448.0;", 0x43E00000},
      {"max.NaN.xorsign.abs.f32 %r0, 0f7FC00000, 1.0;", 0x7FFFFFFF},
      {"max.xorsign.abs.f32 %r0, 0f7FC00000, -1.0;", 0xBF800000},
      {"min.xorsign.abs.f16x2 %r0, 0xC2003C00, 0x40004000;", 0xC0003C00},
      {"max.relu.s32 %r0, -4, -2;", 0},
      {"min.relu.s32 %r0, 4, 2;", 2},
      {"max.s16x2 %r0, 0xFFFF0001, 0x0002FFFE;", 0x00020001},
      {"max.u16x2 %r0, 0xFFFF0001, 0x0002FFFE;", 0xFFFFFFFE},
      {"min.s16x2 %r0, 0xFFFF0001, 0x0002FFFE;", 0xFFFFFFFE},
      {"min.relu.s16x2 %r0, 0xFFFF0001, 0x00020005;", 1},
      {"add.u16x2 %r0, 0x0001FFFF, 0x00020002;", 0x00030001},
      {"rcp.approx.ftz.f64 %d0, 3.0; mov.b64 {%r0, %r1}, %d0; add.u32 %r0, %r0, %r1;", 0x3FD55555},
      {"rsqrt.approx.ftz.f64 %d0, 0d40100000FFFFFFFF; mov.b64 {_, %r0}, %d0;", 0x3FE00000},
      {"mma.sync.aligned.m16n8k32.row.col.s32.s8.u8.s32 {%r0, %r1, %r2, %r3}, {-1, -1, -1, -1}, "
       "{-1, 1},"
       "{5, 5, 5, 5};",
       5 - 16 * 255 - 4},
      {"st.shared.v2.f32 [tile], {1.0, 2.0}; bar.sync 0;"
       "red.shared.add.v2.f32 [tile], {1.0, 3.0}; bar.sync 0; ld.shared.u32 %r0, [tile+4];",
       0x42C40000}};
  for (const auto& [body, bits] : forms)
    EXPECT_EQ(r0_after(body), std::vector(warp_size, bits)) << body;
}

}  // namespace
}  // namespace attnlab::emulator

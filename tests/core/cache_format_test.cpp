#include "core/attention/cache_format.h"

#include "core/attention/row_codec.h"
#include "core/cache/layout.h"
#include "tests/support/assertions.h"

namespace attnlab {
namespace {

using testing::ElementsAre;

CacheFormat format_of(std::string_view text) {
  CacheFormat format;
  from_text(text, format);
  return format;
}

std::vector<int> bytes_for(std::string_view format, const std::vector<double>& values) {
  const RowCodec codec(format_of(format), DType::f16, std::ssize(values));
  std::vector<std::uint8_t> row(codec.bytes());
  codec.encode(values, reinterpret_cast<std::byte*>(row.data()));
  return {row.begin(), row.end()};
}

TEST(CacheFormat, EachNamedOneHasAFeatureOfItsOwn) {
  Features all = custom_format;
  for (const NamedFormat& named : named_formats()) {
    EXPECT_EQ(to_text(format_of(named.name)), named.name);
    EXPECT_EQ(all & feature_of(named.format), 0) << named.name;
    all |= feature_of(named.format);
  }
  EXPECT_EQ(all, format_features);
}

TEST(CacheFormat, FieldsThatSpellANamedOneAreThatOne) {
  EXPECT_EQ(to_text(format_of("place=before;scale=f16;group=32")), "q8_0");
  const CacheFormat own = format_of("element=int4;group=16;place=apart");
  EXPECT_EQ(feature_of(own), custom_format);
  EXPECT_EQ(format_of(to_text(own)), own);
}

TEST(CacheFormat, ScalesLieWhereItSays) {
  // The scales are 1 and 2, which f16 writes as 0x3c00 and 0x4000.
  const std::vector<double> values{127, -2.5, 254, 5};
  EXPECT_THAT(bytes_for("group=2;scale=f16;place=before", values),
              ElementsAre(0, 0x3c, 127, 256 - 3, 0, 0x40, 127, 3));
  EXPECT_THAT(bytes_for("group=2;scale=f16", values),
              ElementsAre(127, 256 - 3, 127, 3, 0, 0x3c, 0, 0x40));
  EXPECT_THAT(bytes_for("scale=f16;tail=2", values),
              ElementsAre(127, 256 - 3, 0, 0x3c, 0x7e, 0x43, 0xa0, 0x40));
}

TEST(CacheFormat, FourBitsPackInEitherOrder) {
  const std::vector<double> values{1, 2, -1, 7};
  EXPECT_THAT(bytes_for("element=int4;scale=f16", values), ElementsAre(0x21, 0x7f, 0, 0x3c));
  EXPECT_THAT(bytes_for("element=uint4;scale=f16;packing=halves", values),
              ElementsAre(0x79, 0xfa, 0, 0x3c));
}

TEST(CacheFormat, ARowOfZerosStaysZeros) {
  for (const NamedFormat& named : named_formats()) {
    std::vector<double> values(192);
    RowCodec(named.format, DType::bf16, 192).round_trip(values);
    EXPECT_THAT(values, testing::Each(0)) << named.name;
  }
}

TEST(CacheFormat, SmallFloatsRoundToEvenAndScalesUp) {
  EXPECT_EQ(rounded(DType::fp8_e5m2, 9), 8);
  EXPECT_EQ(rounded(DType::fp8_e5m2, 11), 12);
  EXPECT_EQ(rounded(DType::fp8_e5m2, 1e9), 57344);
  EXPECT_EQ(rounded(DType::e8m0, 4), 4);
  EXPECT_EQ(rounded(DType::e8m0, 4.1), 8);
  std::vector<double> values{6, 0.25, 0.75, 1.25, 1.75, 2.5, -3.5, 5};
  RowCodec(format_of("element=e2m1"), DType::f32, 8).round_trip(values);
  EXPECT_THAT(values, ElementsAre(6, 0, 1, 1, 2, 2, -4, 4));
}

TEST(CacheFormat, ATokensBytesCountScalesAndALatentValueOnce) {
  Layer layer{8, 2, 128, 128, DType::bf16, format_of("mlx4")};
  EXPECT_EQ(token_bytes(layer), 2 * 2 * 72);
  layer = {128, 1, 576, 512, DType::bf16, DType::bf16};
  layer.latent = true;
  EXPECT_EQ(token_bytes(layer), 1152);
  layer.kv_dtype = format_of("fp8_ds_mla");
  EXPECT_EQ(token_bytes(layer), 656);
}

}  // namespace
}  // namespace attnlab

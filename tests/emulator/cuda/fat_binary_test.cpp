// Compressed and damaged device code, announced as nvcc's start-up code would announce it.
#include <attnlab/emulator.h>
#include <fatbinary_section.h>
#include <gmock/gmock.h>

#include <array>
#include <cstring>
#include <fstream>
#include <iterator>

#include "tests/emulator/cuda/device_array.h"

extern "C" {
void** __cudaRegisterFatBinary(void*);
void __cudaUnregisterFatBinary(void**);
void __cudaRegisterFunction(void**, const char*, char*, const char*, int, uint3*, uint3*, dim3*,
                            dim3*, int*);
}

namespace {

using testing::HasSubstr;

/// The kernel of resources.cu: machine code, and then PTX.
class FatBinary {
 public:
  /// Offsets in an entry's header.
  enum Field { header_bytes = 4, payload_bytes = 8, compressed_bytes = 16, flags = 40, size = 56 };
  enum Entry { cubin, ptx };

  explicit FatBinary(const std::string& mode) {
    std::ifstream file(ATTNLAB_FAT_BINARIES "/" + mode + ".fatbin", std::ios::binary);
    bytes_.assign(std::istreambuf_iterator<char>(file), {});
    starts_[ptx] = starts_[cubin] + get(cubin, header_bytes) + get(cubin, payload_bytes);
  }

  uint32_t get(Entry entry, size_t offset) const {
    uint32_t value = 0;
    std::memcpy(&value, &bytes_.at(starts_[entry] + offset), sizeof value);
    return value;
  }
  FatBinary with(Entry entry, size_t offset, uint32_t value) const {
    FatBinary changed = *this;
    std::memcpy(&changed.bytes_.at(starts_[entry] + offset), &value, sizeof value);
    return changed;
  }

  /// The kernel's resources and its result, or else the error.
  std::string run() const {
    __fatBinC_Wrapper_t wrapper{FATBINC_MAGIC, FATBINC_VERSION,
                                reinterpret_cast<const unsigned long long*>(bytes_.data())};
    void** handle = __cudaRegisterFatBinary(&wrapper);
    const char stub = 0;
    __cudaRegisterFunction(handle, &stub, nullptr, "_Z22shuffle_through_memoryPii", -1, nullptr,
                           nullptr, nullptr, nullptr, nullptr);
    const DeviceArray<int> values(std::vector<int>(32, 3));
    int* pointer = values;
    int pick = 3;
    std::array<void*, 2> arguments{&pointer, &pick};
    cudaFuncAttributes attributes{};
    attnlab_emulator_print_faults(0);
    cudaLaunchKernel(&stub, 1, 32, arguments.data(), 0, nullptr);
    attnlab_emulator_print_faults(1);
    cudaFuncGetAttributes(&attributes, &stub);
    __cudaUnregisterFatBinary(handle);
    if (const cudaError_t error = cudaGetLastError()) return cudaGetErrorString(error);
    return testing::PrintToString(
        std::tuple(attributes.numRegs, attributes.localSizeBytes, "result", values.read()[31]));
  }

 private:
  std::vector<char> bytes_;
  std::array<size_t, 2> starts_{16};
};

struct Compression {
  const char* mode;
  uint32_t flag;
};

class Compressed : public testing::TestWithParam<Compression> {
 protected:
  const FatBinary binary{GetParam().mode};
};

TEST_P(Compressed, RunsAndHasTheResourcesOfPlainCode) {
  for (const auto entry : {FatBinary::cubin, FatBinary::ptx})
    ASSERT_NE(binary.get(entry, FatBinary::flags) & GetParam().flag, 0U);
  EXPECT_THAT(binary.run(), testing::MatchesRegex("\\([1-9].*, 240, .*, 20\\)"));
  EXPECT_EQ(binary.run(), FatBinary("none").run());
}

TEST_P(Compressed, DamageIsAnError) {
  using enum FatBinary::Field;
  for (const auto entry : {FatBinary::cubin, FatBinary::ptx}) {
    const auto error_with = [&](size_t offset, uint32_t value) {
      return binary.with(entry, offset, value).run();
    };
    EXPECT_THAT(error_with(binary.get(entry, header_bytes), 0xFFFF0F), HasSubstr("corrupt"));
    EXPECT_THAT(error_with(size, binary.get(entry, size) + 1), HasSubstr("shorter than"));
    EXPECT_THAT(error_with(size, binary.get(entry, size) - 1), HasSubstr("corrupt"));
    EXPECT_THAT(error_with(size + 4, 1000), HasSubstr("more than 1 GiB"));
    EXPECT_THAT(error_with(compressed_bytes, 100), HasSubstr("corrupt"));
    EXPECT_THAT(error_with(compressed_bytes, 1 << 20), HasSubstr("truncated"));
    EXPECT_THAT(error_with(payload_bytes, 1 << 20), HasSubstr("truncated"));
    EXPECT_THAT(error_with(header_bytes, 0), HasSubstr("truncated"));
    EXPECT_THAT(error_with(flags, 0x11), HasSubstr("unknown way"));
  }
}

INSTANTIATE_TEST_SUITE_P(FatBinary, Compressed,
                         testing::Values(Compression{"size", 0x8000}, Compression{"speed", 0x2000}),
                         [](const auto& test) { return test.index == 0 ? "zstd" : "lz4"; });

}  // namespace

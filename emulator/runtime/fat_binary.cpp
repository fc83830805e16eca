#include "emulator/runtime/fat_binary.h"

#include <elf.h>
#include <fatbinary_section.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "emulator/runtime/decompress.h"

namespace attnlab::emulator {
namespace {

template <class T>
T read_at(std::string_view bytes, uint64_t offset) {
  if (offset > bytes.size() || bytes.size() - offset < sizeof(T))
    throw CodeError("the embedded device code is truncated");
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

std::string_view up_to_null(std::string_view bytes) { return bytes.substr(0, bytes.find('\0')); }

struct ContainerHeader {
  uint32_t magic;
  uint16_t version, header_bytes;
  uint64_t entry_bytes;
};

struct EntryHeader {
  enum : uint16_t { ptx = 1, cubin = 2 } kind;
  uint16_t version;
  uint32_t header_bytes;
  uint64_t payload_bytes;
  uint32_t compressed_bytes, options_offset, isa_version, architecture;
  uint32_t name_offset, name_bytes;
  uint64_t flags, reserved, decompressed_bytes;

  static constexpr uint64_t lz4_flag = 0x2000, zstd_flag = 0x8000;
};

struct Entry {
  EntryHeader header;
  std::string_view payload;

  std::string contents() const {
    if (header.compressed_bytes > payload.size())
      throw CodeError("the embedded device code is truncated");
    const std::string_view compressed = payload.substr(0, header.compressed_bytes);
    if ((header.flags & EntryHeader::zstd_flag) != 0)
      return decompress_zstd_frame(compressed, header.decompressed_bytes);
    if ((header.flags & EntryHeader::lz4_flag) != 0)
      return decompress_lz4_block(compressed, header.decompressed_bytes);
    if (compressed.empty()) return std::string(payload);
    throw CodeError(
        "the embedded device code is compressed in an unknown way: compile with nvcc "
        "--no-compress");
  }
};

std::vector<Entry> list_entries(const void* wrapper) {
  const auto& wrapped = *static_cast<const __fatBinC_Wrapper_t*>(wrapper);
  const auto* start = reinterpret_cast<const char*>(wrapped.data);
  const auto container = read_at<ContainerHeader>({start, sizeof(ContainerHeader)}, 0);
  if (wrapped.magic != FATBINC_MAGIC || container.magic != 0xBA55ED50) {
    throw CodeError("the embedded device code has an unknown format");
  }
  std::vector<Entry> entries;
  for (std::string_view rest(start + container.header_bytes, container.entry_bytes);
       !rest.empty();) {
    const auto header = read_at<EntryHeader>(rest, 0);
    if (header.header_bytes < sizeof header || header.header_bytes > rest.size() ||
        header.payload_bytes > rest.size() - header.header_bytes) {
      throw CodeError("the embedded device code is truncated");
    }
    entries.push_back({header, rest.substr(header.header_bytes, header.payload_bytes)});
    rest = rest.substr(header.header_bytes + header.payload_bytes);
  }
  return entries;
}

class Cubin {
 public:
  explicit Cubin(std::string_view bytes) : bytes_(bytes), header_(read_at<Elf64_Ehdr>(bytes, 0)) {}

  std::optional<Elf64_Shdr> section(std::string_view name) const {
    for (size_t index = 0; index < header_.e_shnum; ++index) {
      if (name_at(header_.e_shstrndx, section_at(index).sh_name) == name) return section_at(index);
    }
    return std::nullopt;
  }
  std::string_view contents(const Elf64_Shdr& section) const {
    return bytes_.substr(section.sh_offset, section.sh_size);
  }
  std::string_view symbol_name(uint32_t table, uint32_t index) const {
    const Elf64_Shdr symbols = section_at(table);
    return name_at(symbols.sh_link,
                   read_at<Elf64_Sym>(contents(symbols), index * sizeof(Elf64_Sym)).st_name);
  }

 private:
  Elf64_Shdr section_at(size_t index) const {
    return read_at<Elf64_Shdr>(bytes_, header_.e_shoff + index * header_.e_shentsize);
  }
  std::string_view name_at(size_t table, uint32_t offset) const {
    return up_to_null(contents(section_at(table)).substr(offset));
  }

  std::string_view bytes_;
  Elf64_Ehdr header_;
};

/// A record of `.nv.info`. The payload of these two attributes is a symbol's index, then a value.
struct InfoRecord {
  enum : uint8_t { has_payload = 4 } format;
  enum : uint8_t { stack_size = 0x12, register_count = 0x2F } attribute;
  uint16_t payload_bytes;
};

}  // namespace

DeviceCode select_device_code(const void* wrapper, int architecture) {
  const std::vector<Entry> entries = list_entries(wrapper);
  const Entry* best = nullptr;
  for (const Entry& entry : entries) {
    if (entry.header.kind != EntryHeader::ptx || int(entry.header.architecture) > architecture)
      continue;
    if (best == nullptr || entry.header.architecture > best->header.architecture) best = &entry;
  }
  if (best == nullptr) {
    throw CodeError(
        fmt::format("the program has no PTX for sm_{0}: compile with -arch=sm_{0} and without "
                    "-rdc, or set ATTNLAB_EMULATOR_ARCH",
                    architecture));
  }
  DeviceCode code{.ptx = std::string(up_to_null(best->contents())),
                  .architecture = int(best->header.architecture)};
  for (const Entry& entry : entries) {
    if (entry.header.kind != EntryHeader::cubin ||
        entry.header.architecture != best->header.architecture)
      continue;
    code.cubin = entry.contents();
    if (!code.cubin.starts_with(ELFMAG))
      throw CodeError("the embedded device code is corrupt (its machine code is no ELF file)");
  }
  return code;
}

int oldest_architecture(const void* wrapper) {
  uint32_t oldest = 0;
  for (const Entry& entry : list_entries(wrapper)) {
    if (entry.header.kind != EntryHeader::ptx) continue;
    if (oldest == 0 || entry.header.architecture < oldest) oldest = entry.header.architecture;
  }
  return int(oldest);
}

std::optional<KernelResources> read_resources(std::string_view cubin, std::string_view kernel) {
  if (cubin.empty()) return std::nullopt;
  const Cubin file(cubin);
  const std::optional<Elf64_Shdr> info = file.section(".nv.info");
  if (!info) return std::nullopt;

  KernelResources resources;
  const std::string_view records = file.contents(*info);
  for (size_t offset = 0; offset < records.size();) {
    const auto record = read_at<InfoRecord>(records, offset);
    offset += sizeof record;
    if (record.format != InfoRecord::has_payload) continue;
    const bool wanted = record.attribute == InfoRecord::stack_size ||
                        record.attribute == InfoRecord::register_count;
    if (wanted && file.symbol_name(info->sh_link, read_at<uint32_t>(records, offset)) == kernel) {
      const auto value = read_at<uint32_t>(records, offset + 4);
      if (record.attribute == InfoRecord::stack_size) resources.stack_bytes = value;
      if (record.attribute == InfoRecord::register_count) resources.registers = value;
    }
    offset += record.payload_bytes;
  }
  if (const std::optional<Elf64_Shdr> shared = file.section(".nv.shared." + std::string(kernel))) {
    // From sm_90 on, the section starts with the kilobyte that the system keeps.
    const uint64_t reserved = file.section(".nv.shared.reserved.0") ? 1024 : 0;
    resources.shared_bytes = shared->sh_size - std::min(reserved, shared->sh_size);
  }
  return resources;
}

}  // namespace attnlab::emulator

// Eight bytes of header length, a JSON header, and the tensors' bytes; all little-endian.
#include "core/formats/safetensors.h"

#include <algorithm>
#include <bit>
#include <sstream>

#include "core/formats/json.h"
#include "core/support/integer.h"
#include "core/support/text.h"

namespace attnlab {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr auto metadata_key = "__metadata__";
// In the order of DType.
const std::vector<std::string> dtype_codes{"F32", "F16",  "BF16",    "F8_E4M3", "F64", "I32",
                                           "I64", "BOOL", "U8",      "I8",      "I16", "U16",
                                           "U32", "U64",  "F8_E5M2", "F8_E8M0"};

void read_bytes(std::istream& stream, std::span<std::byte> bytes) {
  if (!stream.read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes))) {
    throw BadInput("the file is truncated");
  }
}

void refuse_other_formats(std::string_view first_bytes) {
  const char* const format =
      first_bytes.starts_with("\x93NUMPY")    ? "NumPy's .npy"
      : first_bytes.starts_with("PK\x03\x04") ? "a zip archive, like NumPy's .npz and PyTorch's .pt"
      : first_bytes.starts_with("\x80")       ? "a pickle, like PyTorch's older .pt"
                                              : nullptr;
  if (format == nullptr) return;
  throw BadInput(
      "this is {}, not safetensors: load it in Python, and write a dict of its arrays with "
      "save_file of safetensors.numpy or safetensors.torch",
      format);
}

Json read_header(std::istream& stream, int64_t file_bytes) {
  int64_t length = 0;
  read_bytes(stream, std::as_writable_bytes(std::span(&length, 1)));
  if (length < 0 || length > max_tensor_header_bytes) {
    refuse_other_formats({reinterpret_cast<const char*>(&length), sizeof length});
    throw BadInput("not a safetensors file, or its header is larger than {}",
                   format_bytes(max_tensor_header_bytes));
  }
  if (length > file_bytes - 8) throw BadInput("the file is truncated inside its header");
  std::string text(length, ' ');
  read_bytes(stream, std::as_writable_bytes(std::span(text)));
  Json header = parse_json(text);
  if (!header.is_object()) throw BadInput("the safetensors header is not a JSON object");
  return header;
}

Shape read_counts(const Json& entry, const char* key) {
  const Json& list = entry.at(key);
  const auto is_count = [](const Json& item) {
    return item.is_number_unsigned() && item.get<int64_t>() >= 0;
  };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_count)) {
    throw BadInput("{} must be a list of counts below 2^63", key);
  }
  return list.get<Shape>();
}

/// `claimed` has the end of each earlier tensor's bytes, by their start.
Tensor read_tensor(std::istream& stream, const Json& entry, int64_t data_begin, int64_t data_bytes,
                   std::map<int64_t, int64_t>& claimed) {
  const auto code = entry.at("dtype").get<std::string>();
  const auto found = std::ranges::find(dtype_codes, code);
  if (found == dtype_codes.end()) throw unknown_name("dtype", code, dtype_codes);
  const auto dtype = static_cast<DType>(found - dtype_codes.begin());
  const Shape shape = read_counts(entry, "shape");
  const Shape offsets = read_counts(entry, "data_offsets");
  const int64_t bytes = bytes_of(dtype, shape);
  if (offsets.size() != 2 || offsets[1] - offsets[0] != bytes) {
    throw BadInput("data_offsets {} do not span the {} bytes of shape {}", format_shape(offsets),
                   bytes, format_shape(shape));
  }
  if (offsets[1] > data_bytes) {
    throw BadInput("the file is truncated: {} bytes are missing", offsets[1] - data_bytes);
  }
  if (bytes > 0) {
    const auto later = claimed.lower_bound(offsets[1]);
    if (later != claimed.begin() && std::prev(later)->second > offsets[0])
      throw BadInput("its data overlaps another tensor's");
    claimed[offsets[0]] = offsets[1];
  }
  Tensor tensor(dtype, shape);
  read_bytes(stream.seekg(data_begin + offsets[0]), tensor.bytes());
  return tensor;
}

}  // namespace

TensorFile read_safetensors(std::istream& stream, int64_t file_bytes,
                            const TensorFilter& is_wanted) try {
  const Json header = read_header(stream, file_bytes);
  const int64_t data_begin = stream.tellg();
  std::map<int64_t, int64_t> claimed;
  TensorFile file;
  for (const auto& item : header.items()) {
    if (item.key() != metadata_key) {
      file.tensors[item.key()] = within("tensor '" + item.key() + "'", [&] {
        if (is_wanted && !is_wanted(item.key())) return Tensor();
        return read_tensor(stream, item.value(), data_begin, file_bytes - data_begin, claimed);
      });
    } else if (!item.value().is_null()) {
      item.value().get_to(file.metadata);
    }
  }
  return file;
} catch (const Json::exception& error) {
  throw BadInput("bad safetensors header: {}", error.what());
}

TensorFile read_safetensors(const Path& path, const TensorFilter& is_wanted) {
  if (std::error_code ignored; std::filesystem::is_fifo(path, ignored)) {
    std::string bytes = read_file(path, max_tensor_file_bytes);
    const int64_t size = std::ssize(bytes);
    std::istringstream stream(std::move(bytes));
    return within(path.string(), [&] { return read_safetensors(stream, size, is_wanted); });
  }
  std::ifstream stream = open_input(path, max_tensor_file_bytes);
  const auto file_bytes = static_cast<int64_t>(std::filesystem::file_size(path));
  return within(path.string(), [&] { return read_safetensors(stream, file_bytes, is_wanted); });
}

void write_safetensors(std::ostream& stream, const TensorFile& file) {
  // Wider dtypes first, so that every tensor is aligned for readers that map the file.
  std::vector<const std::pair<const std::string, Tensor>*> order;
  for (const auto& named : file.tensors) order.push_back(&named);
  std::ranges::stable_sort(order, std::greater{},
                           [](auto* named) { return size_of(named->second.dtype()); });

  Json header = Json::object();
  if (!file.metadata.empty()) header[metadata_key] = file.metadata;
  size_t offset = 0;
  for (const auto* named : order) {
    const Tensor& tensor = named->second;
    header[named->first] = {{"dtype", dtype_codes[static_cast<size_t>(tensor.dtype())]},
                            {"shape", tensor.shape()},
                            {"data_offsets", {offset, offset + tensor.bytes().size()}}};
    offset += tensor.bytes().size();
  }
  std::string text = dump_json(header);
  const int64_t length = ceil_div(std::ssize(text), 8) * 8;
  text.resize(length, ' ');
  stream.write(reinterpret_cast<const char*>(&length), sizeof length) << text;
  for (const auto* named : order) {
    const std::span<const std::byte> bytes = named->second.bytes();
    stream.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
  }
}

void write_safetensors(const Path& path, const TensorFile& file) {
  write_file(path, [&](std::ostream& stream) { write_safetensors(stream, file); });
}

}  // namespace attnlab

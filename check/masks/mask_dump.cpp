#include "check/masks/masks.h"

#include <algorithm>
#include <cmath>

#include "core/support/text.h"

namespace attnlab::conformance {
namespace {

/// Takes a dump's numbers in order, and finds out whether they are truth values or addends.
class MaskCollector {
 public:
  void add(double value) {
    // Smaller addends are a bias, such as ALiBi's.
    constexpr double hides = -1000;
    additive_ = additive_ || (value != 0 && value != 1);
    if (flaw_.empty() && !(value < -hides))
      flaw_ = fmt::format("{:g}", value), flaw_at_ = std::ssize(ones_);
    ones_.push_back(value == 1);
    hidden_.push_back(value <= hides);
  }

  MaskDump finish(int64_t queries, int64_t keys) && {
    if (ones_.empty()) throw BadInput("the mask is empty");
    MaskDump dump{std::ssize(ones_) / (queries * keys), queries, keys, additive_,
                  std::move(additive_ ? hidden_ : ones_)};
    if (!flaw_.empty()) {
      dump.flaw = fmt::format(
          "row {}, key {} adds {} to its score, where a mask adds 0 or a huge negative number",
          flaw_at_ / keys % queries, flaw_at_ % keys, flaw_);
    }
    return dump;
  }

 private:
  std::vector<bool> ones_, hidden_;
  bool additive_ = false;
  std::string flaw_;
  int64_t flaw_at_ = 0;
};

double parse_entry(const std::string& word) {
  const std::string lower = lower_case(word);
  if (lower == "true" || lower == "false") return lower == "true" ? 1 : 0;
  if (word == "...") throw BadInput("'...' stands for entries that were not printed");
  char* end = nullptr;
  const double value = std::strtod(word.c_str(), &end);
  if (end != word.c_str() + word.size()) {
    throw BadInput("expected a number, true or false, got '{}'", word.substr(0, 40));
  }
  return value;
}

std::vector<std::string> words_of(std::string_view row) {
  constexpr std::string_view gaps = " \t\r\n,;[\"";
  std::vector<std::string> words;
  for (size_t begin = 0; (begin = row.find_first_not_of(gaps, begin)) != std::string_view::npos;) {
    words.emplace_back(row.substr(begin, row.find_first_of(gaps, begin) - begin));
    begin += words.back().size();
  }
  const auto made_of = [&](const char* letters) {
    return words[0].find_first_not_of(letters) == std::string::npos;
  };
  if (words.size() != 1 || !(made_of("01") || made_of("#."))) return words;
  std::vector<std::string> unpacked;
  for (const char letter : words[0])
    unpacked.emplace_back(letter == '1' || letter == '#' ? "1" : "0");
  return unpacked;
}

/// A case file's mask is [tokens, heads, keys].
Tensor heads_first(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  Tensor turned(tensor.dtype(), {shape[1], shape[0], shape[2]});
  const int64_t bytes = shape[2] * size_of(tensor.dtype());
  for (int64_t token = 0; token < shape[0]; ++token) {
    for (int64_t head = 0; head < shape[1]; ++head) {
      std::copy_n(tensor.row(token) + head * bytes, bytes, turned.row(head) + token * bytes);
    }
  }
  return turned;
}

MaskDump mask_in(const TensorFile& file) {
  const auto named = file.tensors.size() == 1 ? file.tensors.begin() : file.tensors.find("mask");
  if (named == file.tensors.end()) {
    throw BadInput("expected one tensor, or one named 'mask', but it has {} others",
                   file.tensors.size());
  }
  if (file.tensors.contains("q_lens") && file.tensors.at("q_lens").elements() > 1) {
    throw BadInput("it has several sequences, but a mask is judged for one");
  }
  const Tensor& tensor = named->second;
  const bool as_in_case =
      tensor.shape().size() == 3 && (file.tensors.contains("q") || tensor.shape()[1] == 1);
  MaskDump dump = as_in_case && tensor.elements() > 0 ? to_mask_dump(heads_first(tensor))
                                                      : to_mask_dump(tensor);
  dump.metadata = file.metadata;
  if (const auto found = file.tensors.find("q_offset"); found != file.tensors.end()) {
    for (const double value : found->second.values())
      dump.metadata["q_offset"] = fmt::format("{:.0f}", value);
  }
  return dump;
}

}  // namespace

MaskDump to_mask_dump(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  if (shape.empty()) throw BadInput("the mask has no axes, expected [..., queries, keys]");
  MaskCollector collector;
  std::vector<double> row(tensor.elements() > 0 ? shape.back() : 0);
  for (int64_t first = 0; first < tensor.elements(); first += shape.back()) {
    widen(tensor.dtype(), tensor.bytes().data() + first * size_of(tensor.dtype()), row);
    for (const double value : row) collector.add(value);
  }
  return std::move(collector).finish(shape.size() == 1 ? 1 : shape[shape.size() - 2], shape.back());
}

MaskDump parse_mask_text(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  // A printed array wraps its rows, and has words such as "tensor(" and "dtype" around them.
  const bool bracketed = text.find('[') != std::string_view::npos;
  if (bracketed) text = text.substr(text.find('['), text.rfind(']') - text.find('['));

  MaskCollector collector;
  int64_t rows = 0;
  int64_t keys = 0;
  int64_t queries = 0;  // once a slice has ended
  const char newline = text.find('\n') != std::string_view::npos ? '\n' : '\r';
  for (const std::string& row : split(text, bracketed ? ']' : newline)) {
    const std::vector<std::string> words = words_of(row);
    if (words.empty()) {
      if (bracketed && queries == 0) queries = rows;
      continue;
    }
    within(fmt::format("row {}", ++rows), [&] {
      for (const std::string& word : words) collector.add(parse_entry(word));
      if (rows > 1 && std::ssize(words) != keys)
        throw BadInput("it has {} entries, but the first has {}", words.size(), keys);
    });
    keys = std::ssize(words);
  }
  if (queries > 0 && rows % queries != 0)
    throw BadInput("its {} rows are no whole number of masks of {}", rows, queries);
  return std::move(collector).finish(queries > 0 ? queries : rows, keys);
}

MaskDump read_mask_dump(const Path& path) {
  if (lower_case(path.extension().string()) == ".safetensors") {
    const TensorFile file = read_safetensors(path);
    return within(path.string(), [&] { return mask_in(file); });
  }
  const std::string text = read_file(path, max_mask_text_bytes);
  return within(path.string(), [&] { return parse_mask_text(text); });
}

}  // namespace attnlab::conformance

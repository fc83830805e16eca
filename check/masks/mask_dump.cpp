#include "check/masks/masks.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "check/masks/mask_text.h"
#include "core/formats/tensor_axes.h"
#include "core/support/text.h"

namespace attnlab::conformance {
namespace {

/// Takes a dump's numbers in order, and finds out whether they are truth values or addends.
class MaskCollector {
 public:
  void add(double value) {
    additive_ = additive_ || (value != 0 && value != 1);
    if (flaw_.empty() && !(value < -hiding_addend))
      flaw_ = fmt::format("{:g}", value), flaw_at_ = std::ssize(ones_);
    ones_.push_back(value == 1);
    hidden_.push_back(value <= hiding_addend);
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

MaskDump mask_in(const TensorFile& file) {
  for (const char* term : {"indices", "parents", "spans"}) {
    if (file.tensors.contains(term))
      throw BadInput("it has {}, but a mask is judged only by the rules on positions", term);
  }
  const auto named = file.tensors.size() == 1 ? file.tensors.begin() : file.tensors.find("mask");
  if (named == file.tensors.end()) {
    throw BadInput("expected one tensor, or one named 'mask', but it has {} others",
                   file.tensors.size());
  }
  if (file.tensors.contains("q_lens") && file.tensors.at("q_lens").elements() > 1) {
    throw BadInput("it has several sequences, but a mask is judged for one");
  }
  const Tensor& tensor = named->second;
  // A case's mask is [tokens, heads, keys].
  const auto q = file.tensors.find("q");
  const bool is_case = q != file.tensors.end() && q->second.shape().size() != 4;
  const bool as_in_case = tensor.shape().size() == 3 && (is_case || tensor.shape()[1] == 1);
  MaskDump dump =
      as_in_case && tensor.elements() > 0 ? to_mask_dump(transposed(tensor)) : to_mask_dump(tensor);
  dump.metadata = file.metadata;
  if (const auto found = file.tensors.find("q_offset"); found != file.tensors.end()) {
    for (const double value : found->second.values())
      dump.metadata["q_offset"] = fmt::format("{:.0f}", value);
  }
  return dump;
}

MaskDump mask_in(const MaskText& table) {
  MaskCollector collector;
  const auto [queries, keys] = table.read([&](double value) { collector.add(value); });
  MaskDump dump = std::move(collector).finish(queries, keys);
  dump.notes = table.notes();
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
  const MaskText table(text);
  MaskDump dump = mask_in(table);
  for (const MaskText& other : table.other_readings())
    dump.other_readings.push_back(mask_in(other));
  return dump;
}

MaskDump read_mask_dump(const Path& path) {
  // The reader of safetensors names the other formats, and says how to convert them.
  const std::set<std::string> of_tensors{".safetensors", ".npy", ".npz", ".pt", ".pth"};
  if (of_tensors.contains(lower_case(path.extension().string()))) {
    const TensorFile file = read_safetensors(path);
    return within(path.string(), [&] { return mask_in(file); });
  }
  const std::string text = read_file(path, max_mask_text_bytes);
  return within(path.string(), [&] { return parse_mask_text(text); });
}

}  // namespace attnlab::conformance

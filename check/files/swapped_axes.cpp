// Where there are as many tokens as heads, or one divides the other, a dump in PyTorch's order has
// valid shapes, and only its results show the mistake.
#include <algorithm>

#include "check/files/files.h"
#include "core/formats/tensor_axes.h"

namespace attnlab::conformance {
namespace {

/// The same bytes, with the lengths of the first two axes swapped.
Tensor reshaped(Tensor tensor) {
  Shape shape = tensor.shape();
  std::swap(shape[0], shape[1]);
  tensor.reshape(shape);
  return tensor;
}

bool is_right(const Case& item, const Conventions& conventions) try {
  validate(item);
  const Output output{item.out.value_or(Tensor()), item.lse.value_or(Tensor())};
  return judge(item, output, right_reading(item, conventions), sample_rows(item, 0)).verdict <=
         Verdict::imprecise;
} catch (const BadInput&) {
  return false;
}

bool is_swapped_axes(const CheckResult& result) {
  return result.diagnosis && result.diagnosis->kind.find(" read as [heads") != std::string::npos;
}

/// How well the axes that a dump was read with account for its results.
enum class Account { none, known_fault, right };

Account account_of(const CheckResult& result) {
  if (result.judgement.verdict <= Verdict::imprecise) return Account::right;
  const bool has_kind = result.diagnosis && !result.diagnosis->kind.empty();
  return has_kind && !is_swapped_axes(result) ? Account::known_fault : Account::none;
}

}  // namespace

std::string swapped_axes(const Case& item, const Conventions& conventions) {
  if (!item.out) return "";
  Case other = item;
  if (item.lse) {
    other.lse = transposed(reshaped(*item.lse));
    if (*other.lse != *item.lse && is_right(other, conventions))
      return "lse is right if its memory is read as [heads, tokens], not [tokens, heads]";
  }
  if (item.sequences.size() != 1) return "";
  other.lse.reset();
  other.out = transposed(reshaped(*item.out));
  if (*other.out != *item.out && is_right(other, conventions))
    return "out is right if its memory is read as [heads, tokens, dim], not [tokens, heads, dim]";

  if (item.layer.latent || item.extents().picks_keys()) return "";
  other.q = transposed(item.q);
  other.k = transposed(item.k);
  other.v = transposed(item.v);
  other.layer.q_heads = other.q.shape()[1];
  other.layer.kv_heads = other.k.shape()[1];
  other.sequences = {{other.q.shape()[0], other.k.shape()[0]}};
  other.out = transposed(*item.out);
  if (is_right(other, conventions))
    return "it is right if q, k, v and out are read as [heads, tokens, dim], not [tokens, heads, "
           "dim]";
  other.out = item.out;
  if (is_right(other, conventions))
    return "it is right if q, k and v are read as [heads, tokens, dim], not [tokens, heads, dim]";
  return "";
}

Report judge_file(const Path& path, const LayerSettings& overrides, const Conventions& conventions,
                  bool strict) {
  const auto report_on_dump = [&](const Dump& dump) {
    if (!dump.item.out) {
      throw BadInput("{} has no tensor 'out' to judge: add it, or name a kernel to run{}{}",
                     path.string(), dump.notes.empty() ? "" : "; ", join(dump.notes, "; "));
    }
    return report_on_file(path.string(), judge_dump(dump.item, conventions), path, strict,
                          dump.notes);
  };
  const Dump dump = read_answered_dump(path, overrides);
  Report report = report_on_dump(dump);
  note_swapped_axes(report);
  // A pipe cannot be read twice.
  if (!dump.may_have_heads_first || report.count(Verdict::wrong) == 0 ||
      !std::filesystem::is_regular_file(path))
    return report;

  LayerSettings heads_first = overrides;
  heads_first["axes"] = overrides.contains("axes") ? "hsd," + overrides.at("axes") : "hsd";
  try {
    Report other = report_on_dump(read_answered_dump(path, heads_first));
    if (account_of(other.results[0]) <= account_of(report.results[0])) return report;
    other.notes.emplace_back("the shapes also fit --axes shd, but the results do not");
    return other;
  } catch (const BadInput&) {  // out or lse does not settle into that order
    return report;
  }
}

void note_swapped_axes(Report& report) {
  if (std::ranges::none_of(report.results, is_swapped_axes)) return;
  report.notes.emplace_back(
      "if that order is meant, state it with --axes, such as hsd, hsd,out=shd or lse=hs");
}

}  // namespace attnlab::conformance

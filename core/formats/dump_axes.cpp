#include "core/formats/dump_axes.h"

#include <algorithm>

#include "core/attention/terms.h"
#include "core/formats/dump_frame.h"

namespace attnlab {
namespace {

/// Lists are often saved as scalars, or shaped [1, heads, 1, 1] for broadcasting.
void flatten_lists(TensorFile& file) {
  std::vector<std::string> names{"q_lens", "kv_lens", "q_offset", "extra_lens", "parents"};
  for (const HeadTerm& row : head_terms()) names.push_back(row.term.name);
  for (const std::string& name : names) {
    if (!file.tensors.contains(name)) continue;
    Tensor& list = file.tensors.at(name);
    if (std::ranges::count_if(list.shape(), [](int64_t extent) { return extent != 1; }) <= 1)
      list.reshape({list.elements()});
  }
}

class AxisArranger {
 public:
  AxisArranger(TensorFile& file, const AxisOrders& given)
      : file_(file), given_(given), frame_(choose_frame()) {}

  Arrangement arrange() && {
    std::vector<std::string> names{"out", "lse"};
    for (const QueryTerm& row : query_terms()) {
      if (row.form <= TermForm::list) names.push_back(row.term.name);
    }
    arrange_input("q", frame_.q, "q_lens");
    arrange_input(frame_.k_name, frame_.k, "kv_lens");
    arrange_input(frame_.v_name, frame_.v, "kv_lens");
    for (const char* name : {"extra_keys", "extra_values"}) {
      if (file_.tensors.contains(name)) arrange_input(name, frame_.extra(name), "extra_lens");
    }
    // If the heads do not divide, the case says so, and that is the better complaint.
    for (const std::string& name : names) {
      if (file_.tensors.contains(name) && frame_.heads_divide()) arrange_other(name);
    }
    if (read_.empty()) return result_;
    result_.note = fmt::format("read as --axes {} ({}{})", join(read_, ","), frame_.describe(),
                               is_padded_ ? ", with the padding last" : "");
    return result_;
  }

 private:
  DumpFrame choose_frame() {
    DumpFrame tokens_first(file_, given_, "bshd");
    DumpFrame heads_first(file_, given_, "bhsd");
    if (tokens_first.reads_like(heads_first)) return tokens_first;
    const AxisView& q = tokens_first.q.view;
    if (!heads_first.fits()) {
      const bool is_nearer = heads_first.heads_divide() && !tokens_first.heads_divide();
      return is_nearer && q.has_batch() ? heads_first : tokens_first;
    }
    if (!tokens_first.fits()) return heads_first;
    if (q.has_batch() || (tokens_first.k_name == "k" && tokens_first.k.view.has_batch())) {
      throw BadInput(
          "the axes of q {} and {} {} are ambiguous: give --axes bhsd for {}, or --axes bshd for "
          "{}",
          shape_of("q"), tokens_first.k_name, shape_of(tokens_first.k_name), heads_first.describe(),
          tokens_first.describe());
    }
    result_.may_have_heads_first = !file_.tensors.contains("q_lens");
    if (result_.may_have_heads_first && q.heads.extent > q.tokens.extent)
      result_.note = fmt::format("read as {}; --axes hsd makes it {}", tokens_first.describe(),
                                 heads_first.describe());
    return tokens_first;
  }

  std::string shape_of(const std::string& name) const {
    return format_shape(file_.tensors.at(name).shape());
  }

  void replace(const std::string& name, const Packing& packing, Tensor packed) {
    file_.tensors.at(name) = std::move(packed);
    read_.push_back(name + "=" + packing.view.order);
  }

  Tensor packed(const std::string& name, const Packing& packing) const {
    Tensor tensor = pack(file_.tensors.at(name), packing.view, packing.rows, packing.width);
    if (name == "lse") tensor.reshape({tensor.shape()[0], tensor.shape()[1]});
    return tensor;
  }

  void arrange_input(const std::string& name, const Packing& packing, const char* lengths) {
    const AxisView& view = packing.view;
    const bool is_cache = name.ends_with("_cache");
    if (view.order == (is_cache ? "bshd" : "shd") || (is_cache && !view.has_batch())) return;
    if (std::ssize(packing.rows) != view.batch.extent) {
      throw BadInput("{} does not fit {} {}: expected {} of at most {}", lengths, name,
                     shape_of(name), counted(view.batch.extent, "length"), view.tokens.extent);
    }
    Tensor tensor = packed(name, packing);
    is_padded_ = is_padded_ || tensor.elements() < file_.tensors.at(name).elements();
    if (is_cache) {
      tensor.reshape({view.batch.extent, view.tokens.extent, view.heads.extent, view.width});
    } else if (view.batch.extent > 1) {
      file_.tensors.try_emplace(lengths, DType::i64, Shape{view.batch.extent},
                                std::vector<double>(packing.rows.begin(), packing.rows.end()));
    }
    replace(name, packing, std::move(tensor));
  }

  void arrange_other(const std::string& name) {
    std::vector<Packing> packings = frame_.packings_of(name);
    const bool is_in_case = frame_.q.view.order == "shd";
    const std::string own = name == "out" ? "shd" : name == "lse" ? "sh" : "qhk";
    const size_t rank = file_.tensors.at(name).shape().size();
    if (packings.empty()) {
      if (is_in_case && rank == own.size() && !given_.contains(name)) return;  // the case objects
      throw BadInput("{} has shape {}, which does not fit {}{}", name, shape_of(name),
                     frame_.describe(), given_.contains(name) ? " as " + given_.at(name) : "");
    }
    const AxisView& first = packings.front().view;
    if (is_in_case && first.order == own && rank == own.size() &&
        first.tokens.extent == frame_.q.view.tokens.extent && first.width == packings.front().width)
      return;
    // One order for the whole dump holds for out too, if its shape allows.
    const auto like_q = std::ranges::find(packings, frame_.q.view.order,
                                          [](const Packing& each) { return each.view.order; });
    if (name == "out" && given_.contains("") && like_q != packings.end()) packings = {*like_q};

    Tensor tensor = packed(name, packings.front());
    for (const Packing& other : std::span(packings).subspan(1)) {
      if (packed(name, other) == tensor) continue;
      throw BadInput(
          "the axes of {0} {1} are ambiguous with {2}: give --axes {3}{0}={4} or {3}{0}={5}", name,
          shape_of(name), frame_.describe(), given_.contains("") ? given_.at("") + "," : "",
          packings.front().view.order, other.view.order);
    }
    replace(name, packings.front(), std::move(tensor));
  }

  TensorFile& file_;
  const AxisOrders& given_;
  Arrangement result_;
  DumpFrame frame_;
  std::vector<std::string> read_;  ///< such as "q=bhsd"
  bool is_padded_ = false;
};

}  // namespace

Arrangement arrange_axes(TensorFile& file, const AxisOrders& given) {
  const auto has = [&](const char* name) { return file.tensors.contains(name); };
  const bool has_keys = has("k") ? has("v") : has("k_cache") && has("v_cache") && has("kv_lens");
  if (!has("q") || !has_keys) return {};  // the case names what is missing
  flatten_lists(file);
  return AxisArranger(file, given).arrange();
}

}  // namespace attnlab

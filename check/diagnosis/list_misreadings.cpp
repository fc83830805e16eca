// The usual ways to get a latent cache, lists, a tree and spans wrong.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "check/diagnosis/reading.h"
#include "reference/visibility.h"

namespace attnlab::conformance {
namespace {

using Entries = std::vector<int64_t>;
using Distort = std::function<void(SequenceData&)>;

class ListMisreadings {
 public:
  ListMisreadings(const Case& item, const Reading& right)
      : item_(item), right_(right), layer_(item.layer) {}

  std::vector<Reading> all() && {
    if (layer_.latent && layer_.v_dim < layer_.head_dim) add_latent();
    if (item_.indices) add_lists(), add_padding_as_keys();
    if (item_.extra_indices) add_extra_keys();
    if (item_.parents) add_tree();
    if (item_.spans) add_spans();
    return std::move(readings_);
  }

 private:
  Reading& add(const std::string& fault, Distort distort) {
    Reading& reading = readings_.emplace_back(right_);
    reading.fault = fault;
    reading.distort = std::move(distort);
    return reading;
  }

  void add_edit(const std::string& fault, SequenceData::List SequenceData::*list,
                const std::function<void(Entries&)>& edit) {
    add(fault, [=](SequenceData& data) {
      data.*list = [edit, read = data.*list](int64_t position, int64_t head) {
        Entries entries = read(position, head);
        edit(entries);
        return entries;
      };
    });
  }

  void add_latent() {
    const int64_t dim = layer_.head_dim;
    const int64_t first = dim - layer_.v_dim;
    add("V is read from the last v_dim channels of K, not the first", [=](SequenceData& data) {
      data.value = [=, read = data.key](int64_t position, int64_t head, std::span<double> to) {
        std::vector<double> key(dim);
        read(position, head, key);
        std::copy(key.begin() + first, key.end(), to.begin());
      };
    });
    add("q.k takes only the channels of V, and leaves out the rest of K", [used = layer_.v_dim](
                                                                              SequenceData& data) {
      data.query = [=, read = data.query](int64_t position, int64_t head, std::span<double> to) {
        read(position, head, to);
        std::ranges::fill(to.subspan(used), 0);
      };
    });
  }

  /// What any list can suffer.
  void add_walks(const std::string& lists, const Tensor& tensor,
                 SequenceData::List SequenceData::*list) {
    add_edit(fmt::format("{} end at their first -1", lists), list, [](Entries& entries) {
      entries.erase(std::ranges::find(entries, -1), entries.end());
    });
    add_edit(
        fmt::format("{} are read only as far as they have entries, as if the padding came last",
                    lists),
        list,
        [](Entries& entries) { entries.resize(entries.size() - std::ranges::count(entries, -1)); });
    for (int64_t most = 16; most < tensor.shape()[2]; most *= 2) {
      add_edit(
          fmt::format("only the first {} entries of {} are read", most, lists), list,
          [most](Entries& entries) { entries.resize(std::min<size_t>(most, entries.size())); });
    }
    if (tensor.shape()[1] == 1) return;
    add(fmt::format("every head takes the first of {}", lists), [list](SequenceData& data) {
      data.*list = [read = data.*list](int64_t position, int64_t) { return read(position, 0); };
    });
  }

  void add_lists() {
    add("the lists are ignored", [](SequenceData& data) { data.list = {}; });
    add_walks("the lists", item_.indices.value(), &SequenceData::list);
    if (layer_.index_block > 1)
      add("an entry is taken for a key, not for a block of keys", {}).layer.index_block = 1;
  }

  /// The key then counts once more for each -1, whatever the other rules say of it.
  void add_padding_as_keys() {
    if (layer_.index_block > 1) return;
    for (const bool first : {true, false}) {
      add(first ? "-1 in a list is read as key 0" : "-1 in a list is read as the last key",
          [first](SequenceData& data) {
            const int64_t taken = first ? 0 : data.kv_len - 1;
            data.bias = [taken, list = data.list, read = data.bias](int64_t position, int64_t head,
                                                                    int64_t key) {
              const double own = read ? read(position, head, key) : 0;
              if (key != taken) return own;
              const Entries entries = list(position, head);
              return own +
                     std::log(std::ranges::count(entries, -1) + std::ranges::count(entries, key));
            };
            data.list = [taken, read = data.list](int64_t position, int64_t head) {
              Entries entries = read(position, head);
              std::ranges::replace(entries, -1, taken);
              return entries;
            };
          })
          .probe_mark.reset();
    }
  }

  void add_extra_keys() {
    add("the extra keys are left out", [](SequenceData& data) { data.extra_list = {}; });
    add("the lists of the extra keys are ignored", [](SequenceData& data) {
      data.extra_list = [count = data.extra_len](int64_t, int64_t) {
        Entries all(count);
        std::iota(all.begin(), all.end(), 0);
        return all;
      };
    });
    add_walks("the lists of the extra keys", item_.extra_indices.value(),
              &SequenceData::extra_list);
  }

  void add_tree() {
    add("the tree is ignored, and each draft sees all before it",
        [](SequenceData& data) { data.parents.clear(); });
    // The tree then only hides keys, as a mask does.
    add("a draft's position is taken to be its row, not its depth", [](SequenceData& data) {
      const auto is_on_path = [parents = std::move(data.parents), first = data.first_draft](
                                  int64_t position, int64_t key) {
        int64_t draft = position - first;
        while (draft >= 0 && draft != key - first) draft = parents[draft];
        return key < first || draft >= 0;
      };
      data.parents.clear();
      data.bias = [is_on_path, read = data.bias](int64_t position, int64_t head, int64_t key) {
        if (!is_on_path(position, key)) return QueryView::hidden;
        return read ? read(position, head, key) : 0;
      };
    });
  }

  void add_spans() {
    add("the spans are ignored", [](SequenceData& data) { data.spans.clear(); });
    add("a span takes in the key at its end", [](SequenceData& data) {
      for (Span& span : data.spans) span.end += span.empty() ? 0 : 1;
    });
    add("the spans end at the first empty one", [](SequenceData& data) {
      data.spans.erase(std::ranges::find_if(data.spans, &Span::empty), data.spans.end());
    });
    add("only the first span counts",
        [](SequenceData& data) { data.spans.resize(std::min<size_t>(data.spans.size(), 1)); });
  }

  const Case& item_;
  const Reading& right_;
  const Layer& layer_;
  std::vector<Reading> readings_;
};

}  // namespace

std::vector<Reading> list_misreadings(const Case& item, const Reading& right) {
  return ListMisreadings(item, right).all();
}

}  // namespace attnlab::conformance

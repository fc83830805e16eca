// What `tune` prints and writes.
#include <algorithm>

#include "bench/results/standing.h"
#include "bench/sweep/point_runner.h"
#include "core/support/integer.h"
#include "serving/tune/tune.h"

namespace attnlab {
namespace {

void validate_for_tuning(const Point& point, const TuneOptions& options) {
  require_generative(point.layer.spec);
  require_range("prompt", point.prompt, 1, max_request_tokens);
  require_range("context + prompt + decode", point.length(), 1, max_request_tokens);
  require_range("batch", options.batch.value_or(1), 1, max_tuned_batch);
  for (const int64_t chunk : options.chunks) require_range("chunk", chunk, 1, max_position);
  if (point.run.cache.layout == Layout::layered) {
    throw BadInput("the layered layout holds {} layers itself; 'fused' has one layer's bytes",
                   layered_layers);
  }
  if (options.memory_only) return;
  if (point.kernel.device == DeviceKind::emulator) {
    throw Unsupported("the emulator has no times: add --memory-only");
  }
}

std::string item_table(std::span<const MemoryItem> items, int64_t budget) {
  Table table{{"item", "size", "bytes", "source", "from"}};
  for (const MemoryItem& item : items) {
    table.push_back(
        {item.name(), format_bytes(item.bytes), to_text(item.bytes), item.source, item.detail});
  }
  const int64_t total = total_bytes(items);
  table.push_back({"total", format_bytes(total), to_text(total), "", "of " + format_bytes(budget)});
  return format_table(table);
}

class TuneReport {
 public:
  TuneReport(const Node& node, const TuneOptions& options, Advice advice)
      : node_(node), options_(options), advice_(std::move(advice)) {}

  std::string text() const {
    std::string text;
    if (advice_.largest_chunk > 0) {
      text += fmt::format("Largest chunk that fits: {} (at batch {})\n", advice_.largest_chunk,
                          least_batch());
    }
    if (const auto& shape = advice_.recommended) {
      text += fmt::format("Recommended: chunk {}, batch {} ({})\n", shape->chunk, shape->batch,
                          rule()) +
              ties();
    }
    const StepShape shape = advice_.recommended.value_or(smallest());
    text += fmt::format("\nMemory at chunk {}, batch {}:\n{}", shape.chunk, shape.batch,
                        item_table(node_.itemise(shape), options_.memory.count));
    return anything_fits() ? text + "\n" + candidate_table() : text;
  }

  std::string csv() const { return format_rows(rows(), names_of(columns_of(of_tune))); }

  void require_recommendation() const {
    if (advice_.recommended) return;
    const StepShape shape = smallest();
    if (anything_fits()) {
      throw Unsupported("nothing keeps the limit of {} ms: chunk {} stalls decoding for {} ms",
                        to_text(options_.max_stall), shape.chunk,
                        row_of(advice_.candidates.front()).text(column::stall_ms));
    }
    const int64_t excess = total_bytes(node_.itemise(shape)) - options_.memory.count;
    throw Unsupported("nothing fits: chunk {} at batch {} needs {} ({} bytes) more than {}",
                      shape.chunk, shape.batch, format_bytes(excess), excess,
                      format_bytes(options_.memory.count));
  }

 private:
  int64_t least_batch() const { return options_.batch.value_or(1); }
  StepShape smallest() const { return {advice_.candidates.front().chunk, least_batch()}; }
  bool anything_fits() const { return advice_.candidates.front().largest_batch > 0; }

  std::vector<Row> rows() const {
    std::vector<Row> rows;
    for (const Candidate& each : advice_.candidates) rows.push_back(row_of(each));
    return rows;
  }

  /// The lines that qualify a recommendation.
  std::string ties() const {
    const std::vector<Row> all = rows();
    std::vector<std::string> chunks;
    for (const Row& row : all) {
      if (row.has(column::standing) && !is_slower(row)) chunks.push_back(row.text(column::chunk));
    }
    if (chunks.size() < 2) return "";
    const std::string doubt = doubt_about_ties(list_of(all));
    return fmt::format("Chunks {} are tied for speed.\n{}", join(chunks, ", "),
                       doubt.empty() ? "" : doubt + "\n");
  }

  Row row_of(const Candidate& candidate) const {
    Row row;
    row.set(column::chunk, candidate.chunk);
    row.set(column::batch, least_batch());
    row.set(column::fits, candidate.largest_batch > 0);
    row.set(column::recommended,
            advice_.recommended && advice_.recommended->chunk == candidate.chunk);
    row.set(column::batch_that_fits, candidate.largest_batch);
    if (candidate.speed) {
      row.set(column::tokens_per_s, candidate.speed->tokens_per_s);
      row.set(column::stall_ms, candidate.speed->stall_seconds * 1e3);
      row.set(column::noise_pct, 100 * candidate.speed->noise);
    }
    if (candidate.slowdown) set_standing(row, *candidate.slowdown, candidate.is_best);
    const std::vector<MemoryItem> items = node_.itemise({candidate.chunk, least_batch()});
    for (const MemoryItem& item : items) row.set(item.column, item.bytes);
    row.set(column::total_bytes, total_bytes(items));
    return row;
  }

  std::string rule() const {
    if (options_.memory_only) return "by memory alone";
    const bool is_fastest = choose_chunk(advice_.candidates)->is_best;
    return fmt::format("{}{}",
                       is_fastest ? "the fastest chunk in this run"
                                  : "the smallest chunk shown to be within 5% of the best speed",
                       options_.max_stall ? " that keeps the limit on stalls" : "");
  }

  std::string candidate_table() const {
    Table table{{"chunk", fmt::format("memory at batch {}", least_batch()), "largest batch"}};
    if (!options_.memory_only)
      table[0].insert(table[0].end(), {"prefill tokens/s", "stall ms", "standing"});
    for (const Candidate& each : advice_.candidates) {
      const Row row = row_of(each);
      table.push_back({to_text(each.chunk), format_bytes(row[column::total_bytes]),
                       each.largest_batch > 0 ? to_text(each.largest_batch) : "does not fit"});
      if (!each.speed) continue;
      table.back().push_back(row.text(column::tokens_per_s));
      table.back().push_back(row.text(column::stall_ms));
      table.back().push_back(each.slowdown ? describe_standing(row) : "stalls too long");
    }
    if (options_.memory_only) return format_table(table);
    return format_table(table) +
           fmt::format(
               "Times are {}, for one request, scaled up from timed steps.\n",
               options_.cost.is_given() ? "attention plus the given costs" : "attention only");
  }

  const Node& node_;
  const TuneOptions& options_;
  Advice advice_;
};

}  // namespace

void run_tune(const Settings& given, const TuneOptions& options,
              const std::optional<Path>& output) {
  if (means_none(given.at("model"))) throw BadInput("name a model: a preset or a config.json");
  const Model model = load_model(given.at("model"));
  Notes notes;
  Point point =
      valid_point(settings_of(model, chosen_kind(model, given), given, every_feature, notes));
  if (point.lacks_window()) throw BadInput("a rotating cache needs a window");
  Catalog catalog;
  point.kernel = catalog.complete(point.kernel);
  validate_for_tuning(point, options);
  const Kernel& kernel = catalog.open(point.kernel);
  require_valid_tuning(kernel, point);
  const Node node(kernel, model, given, options.node);
  std::ranges::for_each(node.notes(), print_note);

  const TuneReport report(node, options, tune(kernel, node, options));
  fmt::print("{}, {}, {} tokens a request, kernel {} on {}\n{}", one_line(point.model),
             node.describe_layers(), point.length(), kernel.info().name,
             kernel.device().info().hardware, report.text());
  std::fflush(stdout);
  if (output) write_file(*output, report.csv());
  report.require_recommendation();
}

}  // namespace attnlab

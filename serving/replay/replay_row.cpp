#include "serving/replay/replay_row.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "bench/results/build_info.h"
#include "bench/sweep/summary.h"
#include "core/support/integer.h"
#include "serving/replay/sizing.h"

namespace attnlab {
namespace {

std::string describe_cost(const ModelCost& cost) {
  return fmt::format("{} ms a step and {} ms a token", to_text(cost.per_step.value_or(Duration{})),
                     to_text(cost.per_token.value_or(Duration{})));
}

std::string time_model(const ServingOptions& serving, Clock clock) {
  if (clock == Clock::assumed) {
    return fmt::format("no times: scheduled at an assumed {}", describe_cost(assumed_cost));
  }
  if (clock == Clock::given) return "not measured: the given " + describe_cost(serving.cost);
  const std::string layers =
      serving.num_layers == 1 ? "1 layer" : fmt::format("{} layers", serving.num_layers);
  if (!serving.cost.is_given()) return "attention only, " + layers;
  return fmt::format("attention of {}, plus the given {}", layers, describe_cost(serving.cost));
}

void add_request_counts(Row& row, const Trace& trace, const ReplayResult& result) {
  const auto total = [&](const char* column, const auto& count) {
    int64_t sum = 0;
    for (const Result& request : result.requests) sum += std::invoke(count, request);
    row[column] = to_text(sum);
  };
  total("completed", [](const Result& request) { return !request.refusal; });
  total("refused", [](const Result& request) { return request.refusal.has_value(); });
  total("prompt_tokens", [&](const Result& request) {
    return request.refusal ? 0 : trace[request.id].prompt_tokens;
  });
  total("generated_tokens", &Result::generated_tokens);
  total("preemptions", &Result::preemptions);
  total("recomputed_tokens", &Result::recomputed_tokens);
  total("prefix_hits", [](const Result& request) { return request.reused_tokens > 0; });
  total("prefix_hit_tokens", &Result::reused_tokens);
  row["steps"] = to_text(result.steps);
  row["largest_batch"] = to_text(result.largest_batch);
  row["evictions"] = to_text(result.evictions);
}

void add_cache_use(Row& row, const ReplaySetting& setting, const ReplayResult& result) {
  const int64_t bytes = checked_product({page_bytes(setting.point), setting.serving.num_layers});
  const int64_t slots = result.peak.pages * setting.point.run.cache.page_size;
  row["cache_bytes"] = to_text(checked_product({result.pool_pages, bytes}));
  row["peak_cache_bytes"] = to_text(result.peak.pages * bytes);
  row["fragmentation"] =
      fmt::format("{:.4g}", static_cast<double>(result.peak.empty_slots) /
                                static_cast<double>(std::max<int64_t>(1, slots)));
}

void add_latencies(Row& row, const ReplayResult& result) {
  const auto rate = [&](const char* count) {
    return fmt::format("{:.6g}", parse_real(row.at(count)) / result.seconds);
  };
  row["duration_s"] = fmt::format("{:.6g}", result.seconds);
  row["tokens_per_s"] = rate("generated_tokens");
  row["prompt_tokens_per_s"] = rate("prompt_tokens");
  row["requests_per_s"] = rate("completed");
  const auto add = [&](const char* name, const std::vector<double>& seconds) {
    if (seconds.empty()) return;
    for (const int percent : {50, 99}) {
      row[fmt::format("{}_p{}_ms", name, percent)] =
          fmt::format("{:.3f}", 1e3 * percentile(seconds, percent));
    }
  };
  add("ttft", result.to_first_token);
  add("tbt", result.between_tokens);
}

}  // namespace

const std::vector<std::string>& replay_columns() {
  static const std::vector<std::string> columns = [] {
    std::vector<std::string> all{"schema", "phase", "trace"};
    for (const GridKey& axis : replay_keys()) all.push_back(axis.name);
    const std::vector<std::string> figures = split(
        "status, error_ratio, rows_checked, requests, completed, refused, prompt_tokens, "
        "generated_tokens, duration_s, tokens_per_s, prompt_tokens_per_s, requests_per_s, "
        "ttft_p50_ms, ttft_p99_ms, tbt_p50_ms, tbt_p99_ms, time_model, steps, largest_batch, "
        "cache_bytes, peak_cache_bytes, fragmentation, evictions, preemptions, recomputed_tokens, "
        "prefix_hits, prefix_hit_tokens, hardware, toolchain, commit, seed, reason",
        ',');
    all.insert(all.end(), figures.begin(), figures.end());
    return all;
  }();
  return columns;
}

Row make_replay_row(const ReplaySetting& setting, const Trace& trace, const ReplayResult& result,
                    const Provenance& provenance) {
  Row row = to_settings(setting);
  row["schema"] = to_text(results_schema);
  row["phase"] = "replay";
  row["status"] = std::array{"ok", "wrong", "skipped"}[static_cast<size_t>(result.status)];
  row["reason"] = one_line(result.reason);
  row["requests"] = to_text(std::ssize(trace));
  row["rows_checked"] = to_text(result.verification.rows_checked);
  row["hardware"] = provenance.device.hardware;
  row["toolchain"] = provenance.device.toolchain;
  row["commit"] = build_commit;
  row["seed"] = to_text(provenance.seed);
  if (result.verification.rows_checked > 0) {
    row["error_ratio"] = fmt::format("{:.4g}", result.verification.error_ratio);
  }
  if (result.requests.empty()) return row;

  add_request_counts(row, trace, result);
  add_cache_use(row, setting, result);
  row["time_model"] = time_model(setting.serving, result.clock);
  const bool has_times = result.clock != Clock::assumed && result.seconds > 0;
  if (result.status == Status::ok && has_times) add_latencies(row, result);
  return row;
}

double percentile(std::vector<double> values, double percent) {
  const double rank = std::ceil(percent * static_cast<double>(values.size()) / 100);
  const auto place = values.begin() + std::max<int64_t>(0, std::llround(rank) - 1);
  std::ranges::nth_element(values, place);
  return *place;
}

std::vector<std::string> replay_labels(std::span<const Row> rows) {
  std::vector<std::string> names{"trace"};
  std::ranges::copy(names_of(replay_keys()), std::back_inserter(names));
  names.emplace_back("hardware");
  return distinguishing_labels(rows, names);
}

std::string summarise_replay(std::span<const Row> rows) {
  std::vector<std::string> columns = split(
      "status, completed, refused, tokens_per_s, ttft_p50_ms, ttft_p99_ms, tbt_p50_ms, tbt_p99_ms, "
      "peak_cache_bytes, evictions, recomputed_tokens, prefix_hits",
      ',');
  std::erase_if(columns, [&](const std::string& column) {
    return std::ranges::all_of(rows, [&](const Row& row) { return cell(row, column).empty(); });
  });
  const std::vector<std::string> labels = replay_labels(rows);
  Table table{columns};
  if (rows.size() > 1) table.front().insert(table.front().begin(), "setting");
  std::vector<std::string> notes;
  const auto note = [&](const std::string& text) {
    if (std::ranges::count(notes, text) == 0) notes.push_back(text);
  };
  for (size_t i = 0; i < rows.size(); ++i) {
    const Row& row = rows[i];
    std::vector<std::string>& line = table.emplace_back(rows.size() > 1 ? 1 : 0, labels[i]);
    for (const std::string& column : columns) {
      const std::string& text = cell(row, column);
      const bool is_size = column.ends_with("_bytes") && !text.empty();
      line.push_back(is_size ? format_bytes(parse_integer(text)) : text);
    }
    if (row.contains("time_model")) note("Clock: " + row.at("time_model") + "\n");
    if (cell(row, "reason").empty()) continue;
    note(fmt::format("{}{}{}\n", one_line(labels[i]), labels[i].empty() ? "" : ": ",
                     cell(row, "reason")));
  }
  return format_table(table) + join(notes, "");
}

}  // namespace attnlab

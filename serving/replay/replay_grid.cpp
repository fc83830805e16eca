#include "serving/replay/replay_grid.h"

#include <algorithm>

#include "bench/results/results_file.h"
#include "bench/sweep/progress.h"
#include "core/support/integer.h"
#include "serving/replay/isolated_replay.h"

namespace attnlab {
namespace {

Trace open_trace(const ReplayOptions& options) {
  constexpr int64_t generated_by_default = 200;
  const auto warn = [&](const std::string& text) {
    fmt::print(stderr, "{}: {}\n", one_line(options.trace), one_line(text));
  };
  if (options.trace != generated_trace)
    return load_trace(options.trace, {options.time_format, warn});
  if (options.time_format) throw BadInput("--time-format is only for a CSV trace");
  const int64_t limit = options.limit.value_or(no_limit);
  return generate_trace(options.generator, limit == no_limit ? generated_by_default : limit,
                        options.measure.seed);
}

/// Every setting gets the same requests, or their rows could not be compared.
void apply_limit(Trace& trace, std::span<const ReplaySetting> settings,
                 const ReplayOptions& options) {
  int64_t count = std::min<int64_t>(options.limit.value_or(no_limit), std::ssize(trace));
  if (!options.limit && !options.dry_run) {
    for (const ReplaySetting& setting : settings) {
      count = std::min(count, affordable_requests(setting, trace));
    }
    if (count < std::ssize(trace)) {
      fmt::print(
          stderr,
          "Replaying the first {} of {} requests: about half a minute of work. For more, give "
          "--limit N or --limit none, a lighter layer (--q-heads 4 --kv-heads 1 --window 1024), or "
          "--dry-run.\n",
          count, trace.size());
    }
  }
  trace.resize(count);
}

class ReplayGrid {
 public:
  explicit ReplayGrid(const ReplayOptions& options)
      : options_(options), writer_(of_replay, options.output) {
    if (options.plugin || options.timeout)
      worker_.emplace(WorkerOptions{.plugin = options.plugin, .timeout_seconds = timeout()});
  }

  std::vector<Row> run(std::vector<ReplaySetting> settings) {
    const std::vector<std::string> labels = labels_of(list_of(prepare(settings)), of_replay);
    trace_ = open_trace(options_);
    apply_limit(trace_, settings, options_);

    std::vector<Row> rows;
    Progress progress(settings.size(), static_cast<double>(settings.size()));
    for (size_t i = 0; i < settings.size(); ++i) {
      auto next_report = std::chrono::steady_clock::time_point::min();
      const auto report = [&](int64_t steps, int64_t ended) {
        if (std::chrono::steady_clock::now() < next_report) return;
        next_report = std::chrono::steady_clock::now() + std::chrono::seconds(3);
        progress.begin(fmt::format("{}{}step {}, {} of {} requests done", labels[i],
                                   labels[i].empty() ? "" : ": ", steps, ended, trace_.size()));
      };
      rows.push_back(run_setting(settings[i], report));
      writer_.write({&rows.back(), 1});
      progress.finish(1);
    }
    return rows;
  }

 private:
  double timeout() const { return options_.timeout.value_or(default_timeout_seconds); }
  PointRunner& kernels() { return worker_ ? static_cast<PointRunner&>(*worker_) : own_kernels_; }

  /// Fills in each setting's kernel, device and seed, drops repeats, and gives the others' axes.
  std::vector<Row> prepare(std::vector<ReplaySetting>& settings) {
    std::vector<Row> headings;
    std::set<Settings> seen;
    std::vector<ReplaySetting> distinct;
    for (ReplaySetting& setting : settings) {
      Point& point = setting.point;
      point.kernel = kernels().complete(point.kernel);
      point.run.cache.seed = options_.measure.seed;
      if (!seen.insert(to_settings(setting)).second) continue;
      headings.emplace_back(to_settings(setting));
      distinct.push_back(setting);
    }
    settings = std::move(distinct);
    if (!options_.dry_run) require_a_device(settings);
    return headings;
  }

  void require_a_device(std::span<const ReplaySetting> settings) {
    std::optional<Unsupported> obstacle;
    bool any_can_run = false;
    for (const ReplaySetting& setting : settings) {
      try {
        kernels().require_runnable(setting.point);
        any_can_run = true;
      } catch (const Unsupported& error) {
        obstacle = error;
      }
    }
    if (!any_can_run) throw Unsupported(*obstacle);
  }

  Row run_setting(const ReplaySetting& setting, const ReplayProgress& report) {
    const ReplayJob job{setting, trace_, options_.measure};
    Row row = options_.dry_run ? replay_here(nullptr, job, report)
              : worker_        ? replay_in(*worker_, timeout(), job, report)
                               : replay_here(&own_kernels_, job, report);
    row.set(column::trace, one_line(trace_name()));
    return row;
  }

  std::string trace_name() const {
    if (options_.trace != generated_trace) return Path(options_.trace).filename();
    const GeneratorOptions& generator = options_.generator;
    return fmt::format("generated mean_prompt={} mean_output={} sessions={}", generator.mean_prompt,
                       generator.mean_output, generator.sessions);
  }

  const ReplayOptions& options_;
  CatalogRunner own_kernels_;
  std::optional<Worker> worker_;
  Trace trace_;
  ResultsWriter writer_;
};

}  // namespace

Row replay_here(CatalogRunner* kernels, const ReplayJob& job, const ReplayProgress& report) {
  Provenance provenance{.seed = job.options.seed};
  ReplayResult result;
  try {
    const Kernel* kernel = kernels == nullptr ? nullptr : &kernels->open(job.setting.point.kernel);
    if (kernel != nullptr) provenance.device = kernel->device().info();
    int64_t steps = 0;
    result = replay(kernel, job.setting, job.trace, job.options,
                    [&](int64_t ended) { report(++steps, ended); });
  } catch (const Unsupported& error) {
    result = {Status::skipped, error.what()};
  }
  return make_replay_row(job.setting, job.trace, result, provenance);
}

Tally run_replay(std::vector<ReplaySetting> settings, const ReplayOptions& options) {
  require_range("--limit", options.limit.value_or(1), 1, no_limit);
  const std::vector<Row> rows = ReplayGrid(options).run(std::move(settings));
  fmt::print(stderr, "\n{}", summarise_replay(rows));
  return tally(rows);
}

}  // namespace attnlab

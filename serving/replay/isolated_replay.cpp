#include "serving/replay/isolated_replay.h"

#include <atomic>
#include <future>

#include "core/formats/json.h"

namespace attnlab {

void to_json(Json& json, const Request& request) {
  json = {request.id,
          request.arrival,
          request.prompt_tokens,
          request.max_new_tokens,
          request.session.value_or(-1),
          request.prefix_ids};
}

void from_json(const Json& json, Request& request) {
  request = {json.at(0), json.at(1), json.at(2), json.at(3), std::nullopt, json.at(5)};
  if (json.at(4) >= 0) request.session = json.at(4);
}

void to_json(Json& json, const Pool& pool) {
  json = {pool.window.value_or(0), pool.local_block.value_or(0), pool.sink_tokens,
          pool.token_bytes};
}

void from_json(const Json& json, Pool& pool) {
  pool = {.sink_tokens = json.at(2), .token_bytes = json.at(3)};
  if (json.at(0) > 0) pool.window = json.at(0);
  if (json.at(1) > 0) pool.local_block = json.at(1);
}

namespace {

/// What the driver took from the model travels beside the axes, since a worker reads no config.
constexpr auto from_model = "from_model";

Settings pack_setting(const ReplaySetting& setting) {
  Settings packed = to_settings(setting);
  packed[from_model] = dump_json(
      {setting.serving.num_layers, setting.footprint.pools, setting.footprint.state_bytes});
  return packed;
}

ReplaySetting unpack_setting(const Settings& packed, const Point& point) {
  const Json more = parse_json(packed.at(from_model));
  ReplaySetting setting{point, to_serving(packed, point), {more.at(1), more.at(2)}};
  setting.serving.num_layers = more.at(0);
  return setting;
}

/// The replay runs on a thread of its own, so that the worker can say how far it has come.
struct RunningReplay {
  std::atomic<int64_t> steps = 0;
  std::atomic<int64_t> ended = 0;
  std::future<Row> row;

  void start(CatalogRunner& runner, ReplaySetting setting, Trace trace,
             const MeasureOptions& options) {
    steps = ended = 0;
    row = std::async(std::launch::async, [this, &runner, setting = std::move(setting),
                                          trace = std::move(trace), options] {
      return replay_here(&runner, {setting, trace, options},
                         [this](int64_t steps_so_far, int64_t ended_so_far) {
                           steps = steps_so_far;
                           ended = ended_so_far;
                         });
    });
  }

  WorkerReply wait() {
    if (row.wait_for(std::chrono::milliseconds(250)) == std::future_status::ready)
      return {.rows = {row.get()}};
    return {.steps = steps, .ended = ended};
  }
};

Row wait_for_row(Worker& worker, const WorkerRequest& wait, double timeout_seconds,
                 const ReplayProgress& report) {
  using Time = std::chrono::steady_clock;
  Time::time_point last_step = Time::now();
  for (int64_t steps = 0;;) {
    const WorkerReply reply = worker.ask(wait);
    if (!reply.rows.empty()) return reply.rows[0];
    if (std::exchange(steps, reply.steps) != reply.steps) last_step = Time::now();
    if (Time::now() - last_step > std::chrono::duration<double>(timeout_seconds))
      throw KernelFailure("it hung: step {} took more than {} s", steps + 1, timeout_seconds);
    report(steps, reply.ended);
  }
}

}  // namespace

Row replay_in(Worker& worker, double timeout_seconds, const ReplayJob& job,
              const ReplayProgress& report) {
  const Point& point = job.setting.point;
  const Provenance provenance{worker.device_of(point.kernel), job.options.seed};
  try {
    WorkerRequest start = worker.request_for("replay", point, job.options);
    start.serving = pack_setting(job.setting);
    start.trace = Json(job.trace).dump();
    worker.ask(start);
    Row row = wait_for_row(worker, worker.request_for("wait", point, job.options), timeout_seconds,
                           report);
    if (row[column::status] == Status::wrong) worker.stop();
    return row;
  } catch (const KernelFailure& error) {
    worker.stop();
    return make_replay_row(job.setting, job.trace, {Status::wrong, error.what()}, provenance);
  }
}

MoreOperations replay_operations() {
  return [running = std::make_shared<RunningReplay>()](
             const WorkerRequest& request, Point point, const MeasureOptions& options,
             CatalogRunner& runner) -> std::optional<WorkerReply> {
    if (request.op == "wait") return running->wait();
    if (request.op != "replay") return std::nullopt;
    point.run.cache.seed = options.seed;
    running->start(runner, unpack_setting(request.serving, point), Json::parse(request.trace),
                   options);
    return WorkerReply{};
  };
}

}  // namespace attnlab

#include "bench/worker/worker.h"
#include <algorithm>

namespace attnlab {

WorkerReply WorkerProcess::start() {
  constexpr double seconds_to_start = 60;
  std::vector<std::string> arguments{"gate-worker"};
  if (options_.plugin) arguments.push_back("--plugin=" + options_.plugin->string());
  if (options_.strict) arguments.emplace_back("--strict");
  process_.emplace(options_.program, arguments);
  WorkerReply hello = ask({"hello"}, seconds_to_start);
  if (hello.protocol != worker_protocol) {
    throw BadInput("{} speaks worker protocol {}, and this release {}", options_.program.string(),
                   hello.protocol, worker_protocol);
  }
  return hello;
}

WorkerReply WorkerProcess::ask(const WorkerRequest& request, double seconds) try {
  if (!process_) start();
  WorkerReply reply = decode_reply(process_.value().ask(encode(request), seconds));
  if (reply.failure) reply.failure->raise();
  return reply;
} catch (const KernelFailure&) {
  stop();
  throw;
}

Worker::Worker(WorkerOptions options) : process_(std::move(options)) { restart(); }

void Worker::restart() try { hello_ = process_.start(); } catch (const ChildDied& error) {
  const WorkerOptions& options = process_.options();
  if (options.plugin) throw BadInput("cannot load {}: {}", options.plugin->string(), error.what());
  throw BadInput("{} does not answer as 'attnlab gate-worker': {}", options.program.string(),
                 error.what());
}

WorkerRequest Worker::request_for(const char* op, const Point& point,
                                  const MeasureOptions& options) const {
  WorkerRequest request{.op = op,
                        .seed = options.seed,
                        .full = options.verify == Verify::full,
                        .repeats = options.repeats.value_or(0)};
  // An older worker lacks the axes that came later, which is no matter at their defaults.
  for (const Axis& axis : axes()) {
    if (std::ranges::count(hello_.axes, axis.name) > 0) {
      request.axes[axis.name] = axis.get(point);
    } else if (axis.get(point) != axis.get({})) {
      throw Unsupported("{} has no axis {}", name(), axis.name);
    }
  }
  return request;
}

const WorkerReply& Worker::resolve(const KernelChoice& choice) {
  const Settings settings{{"kernel", choice.name}, {"device", to_text(choice.device)}};
  if (!resolved_.contains(settings)) {
    resolved_.emplace(settings, ask({.op = "resolve", .axes = settings}));
  }
  return resolved_.at(settings);
}

KernelChoice Worker::complete(const KernelChoice& choice) {
  const WorkerReply& reply = resolve(choice);
  KernelChoice completed{reply.kernel};
  from_text(reply.device, completed.device);
  return completed;
}

DeviceInfo Worker::device_of(const KernelChoice& choice) {
  const WorkerReply& reply = resolve(choice);
  return {.hardware = reply.hardware, .toolchain = reply.toolchain};
}

void Worker::require_runnable(const Point& point) try {
  ask(request_for("plan", point, {}));
} catch (const ChildDied&) {  // its rows will say so
}

std::vector<Row> Worker::run(const Point& point, const MeasureOptions& options) {
  const Provenance provenance{device_of(point.kernel), options.seed};
  const auto unmeasured_rows = [&](Status status, const char* reason) {
    std::vector<Row> rows;
    for (const PhaseResult& result : unmeasured(point, status, reason)) {
      rows.push_back(make_row(point, result, provenance, {}));
    }
    return rows;
  };
  try {
    std::vector<Row> rows =
        ask(request_for(options.repeats == 0 ? "verify" : "measure", point, options)).rows;
    // A kernel that went wrong may have damaged the process, or its GPU context.
    if (tally(rows).wrong > 0) process_.stop();
    return rows;
  } catch (const KernelFailure& error) {
    return unmeasured_rows(Status::wrong, error.what());
  } catch (const Unsupported& error) {
    return unmeasured_rows(Status::skipped, error.what());
  }
}

std::map<std::string, std::vector<double>> Worker::time(const Point& point,
                                                        const MeasureOptions& options) {
  return ask(request_for("time", point, options)).seconds;
}

}  // namespace attnlab

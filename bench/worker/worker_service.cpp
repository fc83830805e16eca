#include "bench/worker/worker.h"

#include "bench/results/build_info.h"
#include "bench/sweep/point_runner.h"
#include "bench/worker/protocol.h"
#include "check/subject.h"
#include "core/formats/case_file.h"
#include "core/support/child_process.h"
#include "core/support/integer.h"

namespace attnlab {
namespace {

WorkerReply time_phases(CatalogRunner& runner, const Point& point, MeasureOptions options) {
  options.verified_before = true;
  WorkerReply reply;
  for (const PhaseResult& result : runner.results_of(point, options)) {
    if (result.status == Status::wrong) throw KernelFailure("{}", result.reason);
    if (!result.seconds.empty()) reply.seconds[name_of(result.phase)] = result.seconds;
  }
  return reply;
}

/// An exception of an unknown kind comes from the plugin, as when its entry point throws.
Failure failure_in_worker(const std::exception& error) try {
  return current_failure();
} catch (const std::exception&) {
  return {Blame::kernel, error.what()};
}

WorkerReply answer_check(CatalogRunner& runner, WorkerRequest request) {
  Point point = to_point(request.axes);
  point.run.cache.seed = request.seed;
  point.run.cache.filler = request.poison;
  point.run.cache.spare_pages = request.spare_pages;
  point.run.contract = request.contract;
  conformance::KernelSubject subject(runner.open(point.kernel));
  if (request.op == "describe") return {.abilities = subject.abilities()};
  if (request.op == "coverage") return {.coverage = subject.coverage().value_or(CodeCoverage{})};
  if (request.op == "merge")
    return {.tensors = to_tensors(subject.merge(take_output(std::move(request.tensors))))};
  const Case item = to_case(std::move(request.tensors));
  if (request.op == "attend") return {.tensors = to_tensors(subject.attend(item, point.run))};
  request.script.layer = item.layer;
  request.script.run = point.run;
  return {.judgement = subject.play(request.script)};
}

WorkerReply answer_request(CatalogRunner& runner, WorkerRequest request,
                           const MoreOperations& more) {
  if (request.op == "hello") return {.commit = build_commit, .axes = axis_names()};

  for (const char* op : {"describe", "attend", "merge", "play", "coverage"}) {
    if (request.op == op) return answer_check(runner, std::move(request));
  }
  Point point = to_point(request.axes);
  validate(point);
  fill_head_terms(point);
  point.kernel = runner.complete(point.kernel);
  require_range("repeats", request.repeats, 0, max_repeats);
  MeasureOptions options{.seed = request.seed,
                         .verify = request.full ? Verify::full : Verify::sample};
  if (request.repeats > 0) options.repeats = request.repeats;

  if (request.op == "resolve") {
    const DeviceInfo device = runner.device_of(point.kernel);
    return {.kernel = point.kernel.name,
            .device = to_text(point.kernel.device),
            .hardware = device.hardware,
            .toolchain = device.toolchain,
            .features = runner.features_of(point.kernel)};
  }
  if (request.op == "plan") {
    runner.require_runnable(point);
    return {};
  }
  if (request.op == "time") return time_phases(runner, point, options);
  if (std::optional<WorkerReply> reply = more(request, point, options, runner)) return *reply;
  if (request.op == "verify") {
    options.repeats = 0;
  } else if (request.op != "measure") {
    throw Unsupported("this worker has no operation '{}'", request.op);
  }
  return {.rows = runner.run(point, options)};
}

}  // namespace

void serve_as_worker(const std::optional<Path>& plugin, bool strict, const MoreOperations& more) {
  // Made on the first request, so that a plugin that cannot be loaded gets a reply.
  std::optional<CatalogRunner> runner;
  serve_parent([&](const std::string& request) {
    try {
      if (!runner) runner.emplace(plugin, strict);
      return encode(answer_request(*runner, decode_request(request), more));
    } catch (const std::exception& error) {
      return encode(WorkerReply{.failure = failure_in_worker(error)});
    }
  });
}

}  // namespace attnlab

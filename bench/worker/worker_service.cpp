#include "bench/worker/worker_service.h"

#include "bench/results/build_info.h"
#include "bench/sweep/point_runner.h"
#include "bench/worker/protocol.h"
#include "core/support/child_process.h"
#include "core/support/integer.h"

namespace attnlab {
namespace {

WorkerReply time_phases(CatalogRunner& runner, const Point& point, MeasureOptions options) {
  options.verified_before = true;
  WorkerReply reply;
  for (const PhaseResult& result : runner.results_of(point, options)) {
    if (result.status == Status::wrong) throw KernelFailure("{}", result.reason);
    if (!result.seconds.empty()) reply.seconds[std::string(name_of(result.phase))] = result.seconds;
  }
  return reply;
}

WorkerReply answer_request(CatalogRunner& runner, const WorkerRequest& request) {
  if (request.op == "hello") return {.commit = build_commit, .axes = names_of(axes())};

  Point point = to_point(request.axes);
  validate(point);
  fill_head_terms(point);
  point.kernel = runner.complete(point.kernel);
  require_range("repeats", request.repeats, 0, 10'000);
  MeasureOptions options{.seed = request.seed,
                         .verify = request.full ? Verify::full : Verify::sample};
  if (request.repeats > 0) options.repeats = request.repeats;

  if (request.op == "resolve") {
    const DeviceInfo device = runner.device_of(point.kernel);
    return {.kernel = point.kernel.name,
            .device = to_text(point.kernel.device),
            .hardware = device.hardware,
            .toolchain = device.toolchain};
  }
  if (request.op == "plan") {
    runner.require_runnable(point);
    return {};
  }
  if (request.op == "time") return time_phases(runner, point, options);
  if (request.op == "verify") {
    options.repeats = 0;
  } else if (request.op != "measure") {
    throw Unsupported("this worker has no operation '{}'", request.op);
  }
  return {.rows = runner.run(point, options)};
}

}  // namespace

void serve_as_worker(const std::optional<Path>& plugin, bool strict) {
  // Made on the first request, so that a plugin that cannot be loaded gets a reply.
  std::optional<CatalogRunner> runner;
  const auto failed = [](const char* kind, const char* message) {
    return encode(WorkerReply{.error = kind, .message = message});
  };
  serve_parent([&](const std::string& request) {
    try {
      if (!runner) runner.emplace(plugin, strict);
      return encode(answer_request(*runner, decode_request(request)));
    } catch (const BadInput& error) {
      return failed("bad_input", error.what());
    } catch (const Unsupported& error) {
      return failed("unsupported", error.what());
    } catch (const std::bad_alloc&) {
      return failed("unsupported", "out of memory");
    } catch (const std::exception& error) {
      return failed("failure", error.what());
    }
  });
}

}  // namespace attnlab

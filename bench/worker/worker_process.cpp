#include "bench/worker/worker_process.h"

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

}  // namespace attnlab

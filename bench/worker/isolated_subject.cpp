#include "bench/worker/isolated_subject.h"

#include "bench/worker/messages.h"
#include "check/kernel_subject.h"
#include "core/support/option.h"
#include "kernels/catalog.h"

namespace attnlab::conformance {
namespace {

/// A large case gets more time, as if the kernel ran at this many FLOP/s.
constexpr double slowest_kernel = 2e7;
constexpr double seconds_to_load = 60;

double flops_of(const Layer& layer, int64_t queries, int64_t keys) {
  return 2.0 * static_cast<double>(queries * layer.q_heads) *
         static_cast<double>(keys * (layer.head_dim + layer.v_dim));
}

class CheckWorker {
 public:
  TensorFile answer(TensorFile request) {
    const std::string verb = request.metadata.extract("verb").mapped();
    if (verb == "load") {
      KernelChoice choice{request.metadata.at("kernel")};
      from_text(request.metadata.at("device"), choice.device);
      catalog_ = std::make_unique<Catalog>(Path(request.metadata.at("plugin")));
      subject_ = std::make_unique<KernelSubject>(catalog_->open(choice));
      return pack(subject_->abilities());
    }
    if (verb == "merge") return pack(subject_->merge(unpack_output(std::move(request))));
    if (verb == "play") return pack(subject_->play(unpack_script(std::move(request))));
    const auto [item, run] = unpack_case(std::move(request));
    return pack(subject_->attend(item, run));
  }

 private:
  std::unique_ptr<Catalog> catalog_;
  std::unique_ptr<Subject> subject_;
};

}  // namespace

IsolatedSubject::IsolatedSubject(Isolation isolation) : isolation_(std::move(isolation)) {
  start();
}

Output IsolatedSubject::attend(const Case& item, const RunOptions& run) {
  return unpack_output(ask("attend", pack(item, run),
                           flops_of(item.layer, item.q.shape()[0], item.longest_kv_len())));
}

Output IsolatedSubject::merge(const Output& parts) {
  return unpack_output(ask("merge", pack(parts), 0));
}

Judgement IsolatedSubject::play(const Script& script) {
  const int64_t tokens = script.room().length;
  return unpack_judgement(ask("play", pack(script), flops_of(script.layer, tokens, tokens)));
}

void IsolatedSubject::start() try {
  worker_ =
      std::make_unique<ChildProcess>(isolation_.program, std::vector<std::string>{"check-worker"});
  const TensorFile load{.metadata = {{"verb", "load"},
                                     {"plugin", isolation_.plugin.string()},
                                     {"kernel", isolation_.kernel.name},
                                     {"device", to_text(isolation_.kernel.device)}}};
  const TensorFile reply =
      from_bytes(worker_->ask(to_bytes(load), std::max(seconds_to_load, isolation_.timeout)));
  rethrow_error(reply);
  abilities_ = unpack_abilities(reply);
} catch (const ChildDied& error) {
  throw KernelFailure("while loading {}, {}", isolation_.plugin.string(), error.what());
}

TensorFile IsolatedSubject::ask(const char* verb, TensorFile request, double flops) try {
  if (!worker_) start();
  request.metadata["verb"] = verb;
  // Once it has hung the verdict is settled, and shrinking should not wait as long for each try.
  const double seconds = (isolation_.timeout + flops / slowest_kernel) / (has_hung_ ? 20 : 1);
  TensorFile reply = from_bytes(worker_->ask(to_bytes(request), seconds));
  rethrow_error(reply);
  return reply;
} catch (const KernelFailure& error) {
  has_hung_ = has_hung_ || dynamic_cast<const ChildHung*>(&error) != nullptr;
  worker_.reset();  // its memory, or its CUDA context, may be spoilt
  throw;
}

void serve_checks() {
  CheckWorker worker;
  serve_parent([&](const std::string& request) {
    return to_bytes(pack_reply([&] { return worker.answer(from_bytes(request)); }));
  });
}

}  // namespace attnlab::conformance

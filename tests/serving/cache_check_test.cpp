// The bounded set of caches under the stateful part of `check`, with the tuned kernel.
#include "check/subject.h"
#include "check/suite/suite.h"
#include "core/cache/cache_set.h"
#include "kernels/cpu/cpu_kernel.h"
#include "tests/support/assertions.h"

namespace attnlab {
namespace {

/// Holds two requests, however many are live. They idle between operations, and one that was
/// evicted is prefilled again.
class BoundedCache final : public conformance::CacheUnderTest {
 public:
  BoundedCache(const Kernel& kernel, const conformance::Script& script)
      : chunk_(script.run.chunk),
        executor_(kernel, script.layer, script.run, {2, script.room().length, chunk_}),
        caches_({&executor_}, {.max_caches = 2}) {}

  Output step(std::span<const Work> batch, const TokenSource& tokens) override {
    tokens_ = &tokens;
    for (const Work& work : batch) resume(work.request);
    Output output = run(batch);
    for (const Work& work : batch) pause(work.request);
    return output;
  }

  void release(RequestId request) override {
    caches_.release(request);
    lengths_.erase(request);
  }

  void fork(RequestId source, RequestId copy) override {
    resume(source);
    caches_.fork(source, copy);
    pause(source);
    pause(copy);
  }

  void rollback(RequestId request, int64_t tokens) override {
    resume(request);
    try {
      caches_.rollback(request, tokens);
    } catch (const CacheFull&) {
      pause(request);
      throw;
    }
    pause(request);
  }

  int64_t evictions() const { return caches_.evictions(); }

 private:
  void resume(RequestId request) {
    for (int64_t cached = caches_.start(request); cached < lengths_[request]; cached += chunk_) {
      const int64_t count = std::min(chunk_, lengths_[request] - cached);
      run(std::vector<Work>{{request, count, cached + count, 0}});
    }
  }

  void pause(RequestId request) {
    lengths_[request] = caches_.length(request);
    caches_.pause(request);
  }

  Output run(std::span<const Work> batch) {
    Output output;
    caches_.run(batch, [&] { output = executor_.run(batch, *tokens_); });
    return output;
  }

  int64_t chunk_;
  Executor executor_;
  CacheSet caches_;
  std::map<RequestId, int64_t> lengths_;
  const TokenSource* tokens_ = nullptr;
};

/// Such a batch would wait for ever for a third cache.
bool has_batch_of_three(const conformance::Script& script) {
  const auto joins = [](const conformance::Operation& each) {
    return each.kind == conformance::Operation::Kind::same_step;
  };
  return std::ranges::adjacent_find(script.operations, [&](const auto& one, const auto& next) {
           return joins(one) && joins(next);
         }) != script.operations.end();
}

TEST(CacheSet, PassesTheStatefulCheckWithRoomForFewerRequestsThanAreLive) {
  const std::unique_ptr<Kernel> kernel = make_cpu_kernel();
  const conformance::Scope scope{conformance::KernelSubject(*kernel).abilities()};
  conformance::Budget budget(scope);
  int64_t evictions = 0;
  for (const conformance::Script& script : design_scripts(scope, budget)) {
    if (script.room().length > 300 || has_batch_of_three(script))
      continue;  // slow, and no different for the set
    BoundedCache cache(*kernel, script);
    const conformance::Judgement judgement = play_script(script, cache);
    EXPECT_EQ(judgement.verdict, conformance::Verdict::pass)
        << describe(script) << ": " << judgement.message;
    evictions += cache.evictions();
  }
  EXPECT_GT(evictions, 100);
}

}  // namespace
}  // namespace attnlab

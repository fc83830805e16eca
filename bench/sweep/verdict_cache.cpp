#include "bench/sweep/verdict_cache.h"

#include "core/support/random.h"

namespace attnlab {
namespace {

constexpr size_t most_verdicts = 200'000;

int64_t hash_of(std::string_view bytes) {
  return static_cast<int64_t>(std::hash<std::string_view>{}(bytes));
}

int64_t hash_of(const Tensor& tensor) {
  return hash_of({reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size()});
}

}  // namespace

StepVerdict VerdictCache::find_or_judge(std::string_view step, const Output& output,
                                        const std::function<StepVerdict()>& judge) {
  const uint64_t key = Random{hash_of(step), hash_of(output.out), hash_of(output.lse)}.bits();
  if (const auto found = verdicts_.find(key); found != verdicts_.end()) return found->second;
  if (verdicts_.size() == most_verdicts) verdicts_.clear();
  return verdicts_[key] = judge();
}

}  // namespace attnlab

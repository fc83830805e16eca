// A worker of some other release, written against the protocol as docs/gate.md gives it. Its times
// are made up, so that the gate's tests do not depend on a clock. It lacks most axes.
#include <cstdlib>

#include "core/support/child_process.h"
#include "core/support/text.h"

int main() {
  const auto setting = [](const char* name, const char* fallback) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : fallback;
  };
  std::string reply = fmt::format(
      R"({{"protocol": {0}, "commit": "scripted", "from_a_later_release": [1, 2],
          "axes": ["q_heads", "kv_heads", "head_dim", "v_dim", "dtype", "kv_dtype", "batch", "prompt",
                   "kernel", "device", "threads"],
          "kernel": "cpu", "device": "cpu",
          "rows": [{{"phase": "prefill", "kernel": "cpu", "status": "ok"}},
                   {{"phase": "append", "kernel": "cpu", "status": "skipped", "reason": "no append"}}],
          "seconds": {{"prefill": [{1}]}}}})",
      setting("SCRIPTED_PROTOCOL", "1"), setting("SCRIPTED_SECONDS", "1"));
  attnlab::serve_parent([&](const std::string&) { return reply; });
}

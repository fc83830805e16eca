#include "core/support/checkout.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <map>

#include "core/support/child_process.h"
#include "core/support/error.h"

namespace attnlab {
namespace {

Path own_build_folder() { return this_program().parent_path().parent_path(); }

}  // namespace

// The worker of another build, such as a gate's baseline, inherits the variable too.
bool is_run_from_checkout() {
  const char* checkout = std::getenv("ATTNLAB_CHECKOUT");
  std::error_code missing;
  return checkout != nullptr &&
         std::filesystem::equivalent(std::string(checkout) + "/build", own_build_folder(), missing);
}

void build_in_checkout(const std::string& target) {
  if (!is_run_from_checkout()) return;
  static std::map<std::string, int> statuses;
  if (!statuses.contains(target)) {
    const std::string command = R"(exec "$ATTNLAB_CHECKOUT/scripts/build" >&2 )" + target;
    statuses[target] = std::system(command.c_str());
  }
  const int status = statuses[target];
  if (WIFSIGNALED(status)) std::raise(WTERMSIG(status));  // system() kept Ctrl-C from this process
  if (status != 0) throw Unsupported("the build of {} failed", target);
}

bool checkout_is_building() {
  if (!is_run_from_checkout()) return false;
  const int lock = open((own_build_folder() / "lock").c_str(), O_RDONLY | O_CLOEXEC);
  if (lock < 0) return false;
  const bool held = flock(lock, LOCK_SH | LOCK_NB) != 0;
  close(lock);
  return held;
}

}  // namespace attnlab

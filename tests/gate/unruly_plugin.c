/* A kernel that is right for a prompt of one token, whose output is its value. The batch size picks
 * a way to misbehave. */
#include <attnlab/plugin.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { crashes = 2, hangs = 3, is_wrong = 4, exits = 5, declines = 6 };

static attnlab_status attend(const attnlab_problem* problem, const attnlab_plan* plan,
                             const attnlab_buffers* buffers, attnlab_message* message) {
  (void)plan;
  puts("chatter on standard output");
  if (problem->batch == crashes) raise(SIGABRT);
  while (problem->batch == hangs) pause();
  if (problem->batch == exits) _exit(7);
  if (problem->batch == declines) {
    snprintf(message->text, sizeof message->text, "no <b>sixes</b> \xff");
    return ATTNLAB_UNSUPPORTED;
  }
  memcpy(buffers->out, buffers->v_new, sizeof(float) * problem->batch * problem->v_dim);
  if (problem->batch == is_wrong) *(float*)buffers->out += 1;
  return ATTNLAB_OK;
}

const attnlab_plugin* attnlab_plugin_entry(void) {
  static const attnlab_kernel kernel = {
      .size = sizeof kernel, .name = "unruly", .dtypes = ATTNLAB_F32, .attend = attend};
  static const attnlab_kernel* const kernels[] = {&kernel, NULL};
  static const attnlab_plugin plugin = {
      .size = sizeof plugin, .abi_version = ATTNLAB_ABI_VERSION, .kernels = kernels};
  return &plugin;
}

/* A kernel that is right for a prompt of one token, whose output is its value. The batch size picks
 * a way to misbehave. */
#include <attnlab/plugin.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
  crashes = 2,
  hangs = 3,
  is_wrong = 4,
  exits = 5,
  declines = 6,
  works_once = 9,
  has_forms = 11
};

static int calls_since_prepare;

/* attend finds the output ready in the workspace. */
static attnlab_status make_plan(const attnlab_problem* problem, attnlab_plan* plan,
                                attnlab_message* message) {
  (void)message;
  plan->workspace_bytes = sizeof(float) * problem->batch * problem->v_dim;
  return ATTNLAB_OK;
}

static attnlab_status prepare(const attnlab_problem* problem, const attnlab_plan* plan,
                              const attnlab_buffers* buffers, attnlab_message* message) {
  (void)problem, (void)message;
  calls_since_prepare = 0;
  memcpy(buffers->workspace, buffers->v_new, plan->workspace_bytes);
  return ATTNLAB_OK;
}

/* Of a peer's forms, one is fast but wrong, and one is slow but right. */
static attnlab_status as_its_form(const char* tuning, float* out) {
  if (strcmp(tuning, "form=grouped") == 0) {
    *out += 1;
  } else if (strcmp(tuning, "form=products") == 0) {
    usleep(200000);
  } else {
    return ATTNLAB_UNSUPPORTED;
  }
  return ATTNLAB_OK;
}

static attnlab_status attend(const attnlab_problem* problem, const attnlab_plan* plan,
                             const attnlab_buffers* buffers, attnlab_message* message) {
  puts("chatter on standard output");
  if (problem->batch == crashes) raise(SIGABRT);
  while (problem->batch == hangs) pause();
  if (problem->batch == exits) _exit(7);
  if (problem->batch == declines) {
    snprintf(message->text, sizeof message->text, "no <b>sixes</b> \xff");
    return ATTNLAB_UNSUPPORTED;
  }
  if (problem->batch == works_once && calls_since_prepare++ > 0) return ATTNLAB_OK;
  memcpy(buffers->out, buffers->workspace, plan->workspace_bytes);
  if (problem->batch == is_wrong) *(float*)buffers->out += 1;
  if (problem->batch == has_forms) return as_its_form(problem->tuning, buffers->out);
  return ATTNLAB_OK;
}

const attnlab_plugin* attnlab_plugin_entry(void) {
  static const attnlab_kernel kernel = {.size = sizeof kernel,
                                        .name = "unruly",
                                        .dtypes = ATTNLAB_F32,
                                        .plan = make_plan,
                                        .attend = attend,
                                        .prepare = prepare};
  static const attnlab_kernel* const kernels[] = {&kernel, NULL};
  static const attnlab_plugin plugin = {
      .size = sizeof plugin, .abi_version = ATTNLAB_ABI_VERSION, .kernels = kernels};
  return &plugin;
}

/* A plugin whose structs have the sizes, and the faults, that environment variables ask for. Each
 * struct ends at a page that cannot be read. */
#include <attnlab/plugin.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Past this offset lie fields that no attnlab knows yet. They are set, and those before are not. */
enum { unknown_fields = 512 };

static size_t setting(const char* name, size_t usual) {
  const char* text = getenv(name);
  return text != NULL ? strtoull(text, NULL, 10) : usual;
}

/* Copies a struct of `known` bytes, cut or extended to `size`, to the end of a readable page. */
static const void* before_guard_page(const void* fields, size_t known, size_t size) {
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t bytes = size > sizeof size ? size : sizeof size;
  char* memory = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED || mprotect(memory + page, page, PROT_NONE) != 0) abort();
  char* copy = memory + page - bytes;
  if (bytes > unknown_fields) memset(copy + unknown_fields, 0xff, bytes - unknown_fields);
  return memcpy(copy, fields, known < bytes ? known : bytes);
}

/* Right for a prompt of one token, whose output is its value. */
static attnlab_status attend(const attnlab_problem* problem, const attnlab_plan* plan,
                             const attnlab_buffers* buffers, attnlab_message* message) {
  (void)plan, (void)message;
  memcpy(buffers->out, buffers->v_new, sizeof(float) * problem->v_dim);
  return ATTNLAB_OK;
}

const attnlab_plugin* attnlab_plugin_entry(void) {
  static const attnlab_kernel* kernels[2];
  const attnlab_kernel kernel = {.size = setting("KERNEL_SIZE", sizeof kernel),
                                 .name = setting("HAS_NAME", 1) ? "sized" : NULL,
                                 .dtypes = setting("DTYPES", ATTNLAB_F32),
                                 .features = setting("FEATURES", 0),
                                 .attend = setting("HAS_ATTEND", 1) ? attend : NULL};
  const attnlab_plugin plugin = {.size = setting("PLUGIN_SIZE", sizeof plugin),
                                 .abi_version = setting("ABI_VERSION", ATTNLAB_ABI_VERSION),
                                 .memory = setting("MEMORY", ATTNLAB_HOST_MEMORY),
                                 .kernels = kernels};
  if (setting("HAS_KERNEL", 1)) kernels[0] = before_guard_page(&kernel, sizeof kernel, kernel.size);
  return setting("HAS_PLUGIN", 1) ? before_guard_page(&plugin, sizeof plugin, plugin.size) : NULL;
}

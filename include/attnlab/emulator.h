/* The emulator's own functions. All else that it exports is CUDA's interface. */
#ifndef ATTNLAB_EMULATOR_H
#define ATTNLAB_EMULATOR_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What the launches since the last attnlab_emulator_take_counters did. */
typedef struct attnlab_emulator_counters {
  size_t size; /* The caller sets this to the struct's size. Fields are only ever appended. */

  uint64_t instructions;     /* per warp, not per thread */
  uint64_t sectors_read;     /* 32 bytes of global memory each */
  uint64_t sectors_written;  /* likewise */
  uint64_t bank_conflicts;   /* extra passes through shared memory */
  uint64_t mma_instructions; /* per warp */
  uint64_t barriers;         /* per block */

  /* ptxas' figures: the largest among the kernels launched. */
  uint64_t registers;    /* per thread */
  uint64_t spill_bytes;  /* a thread's stack: spilled registers and local arrays */
  uint64_t shared_bytes; /* static and dynamic, per block */
} attnlab_emulator_counters;

/* Fills the fields that both the library and `counters->size` cover, leaves any others as they
 * are, and starts counting again from zero. */
void attnlab_emulator_take_counters(attnlab_emulator_counters* counters);

/* What the launches so far have reached, of the kernels that they ran. */
typedef struct attnlab_emulator_coverage {
  size_t size; /* as above */

  uint64_t instructions, instructions_reached;
  uint64_t directions, directions_reached; /* two for each conditional branch */
} attnlab_emulator_coverage;

/* Also calls `on_line`, unless it is null, for each source line of each of those kernels. */
void attnlab_emulator_read_coverage(attnlab_emulator_coverage* coverage,
                                    void (*on_line)(void* context, const char* path, uint32_t line,
                                                    int reached),
                                    void* context);

/* Sets the number of multiprocessors that the device reports. 0 restores the one that it began
 * with. */
void attnlab_emulator_set_multiprocessors(int count);

/* Sets whether faults are printed on stderr as well as returned. By default they are. */
void attnlab_emulator_print_faults(int enabled);

#ifdef __cplusplus
}
#endif

#endif

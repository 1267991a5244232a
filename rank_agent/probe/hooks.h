/* What only our own Python hooks call in libhangscope.so; not a stable interface.
 * Any thread may call these. None throws or aborts, and those that wait say so. */
#pragma once

#include "rank_agent/probe/include/hangscope/hangscope.h"

#ifdef __cplusplus
extern "C" {
#endif

/* hangscope_start, which leaves in `remarks` what it would have printed. */
int hangscope_probe_start(const char* const* options, char* remarks, size_t size);

/* Leaves one line of JSON for the agent. Returns 0, or an errno value. */
int hangscope_probe_note(const char* line);

/* The address of that backend's flight recorder, or null before torch 2.16. Call it only once the
 * backend has a group, since the first use fixes the recorder's size. */
const void* hangscope_probe_find_recorder(const char* backend);

/* Notes a send or recv, which gloo's own recorder leaves out up to torch 2.14. `group` counts the
 * groups noted; `peer` is a position in it, or -1 for any. Returns a number for the second call. */
long long hangscope_probe_transfer_begin(int group, int peer, int is_send);
void hangscope_probe_transfer_end(long long number);

/* Names the calling thread's next collectives; an empty name ends that. */
void hangscope_probe_label(const char* name);

/* An int that is 0 while a range need not be reported. */
const void* hangscope_probe_range_flag(void);

/* hangscope_register_handler for any name, our own included. */
int hangscope_probe_register(const char* name, hangscope_handler handler, void* user);
/* Returns 1 if the handler should end now, or 0 after that long. */
int hangscope_probe_wait_for_stop(hangscope_request* request, int milliseconds);

/* Ends a recording of the GPU, and waits until another profiler can have CUPTI. */
void hangscope_probe_give_up_cupti(void);

/* Has the agent read the notes now, because the process is about to fail. */
void hangscope_probe_announce(void);

/* Call before PyTorch is torn down: one of its handlers during its exit aborts the process. Waits
 * up to 2 s from an announcement for the evidence to be taken, and a while for a handler under way.
 * Refuses the rest.
 */
void hangscope_probe_close(void);

#ifdef __cplusplus
}
#endif

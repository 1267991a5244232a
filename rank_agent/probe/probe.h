/* The C interface of libhangscope.so, as our own Python hooks call it inside a rank.
 * Any thread may call these. None throws or aborts, and only the last one waits. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

/* Leaves one line of JSON for the agent. The first call starts the probe's thread.
 * Returns 0, or an errno value. */
int hangscope_probe_note(const char* line);

/* Call before PyTorch is torn down: a dump during its exit aborts the process. Waits briefly for
 * one under way, and refuses the rest. */
void hangscope_probe_close(void);

#ifdef __cplusplus
}
#endif

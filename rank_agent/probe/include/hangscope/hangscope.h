/* The C interface of hangscope, for use inside a rank. Link with -lhangscope.
 *
 * Any thread may call any function. None throws or aborts, and in a job that runs without hangscope
 * only hangscope_start does anything. These declarations never change; a later release only adds to
 * them. */
#ifndef HANGSCOPE_HANGSCOPE_H
#define HANGSCOPE_HANGSCOPE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Does for this process what `hangscope -- COMMAND` does, for a job that cannot be wrapped. Call it
 * on every rank. `options` is null, or a list of the launcher's options that ends in null, such as
 * {"--hang-after=60", NULL}; "--rank=N" and "--world-size=N" stand in for the environment's.
 * Under the launcher, and when it has been called already, it changes nothing.
 * Returns 0; ECANCELED under HANGSCOPE_DISABLE=1; or, after one line on stderr, another errno
 * value, which is EINVAL for a bad option. The job can go on in every case. */
int hangscope_start(const char* const* options);
/* Ends what hangscope_start began. Handlers stay registered for the next start. */
void hangscope_stop(void);

/* Says that this rank has done a step. From then on, a halt without work counts as a hang. */
void hangscope_progress(int64_t step);
/* Says that for this long it is no hang if this rank waits, or others wait for it. A later call
 * replaces it, and 0 ends it. */
void hangscope_expect_pause(double seconds);

/* A range shows in `hangscope request profile`. Give both calls the same name, on one thread.
 * While no profile is being taken, each is one check of a flag. */
void hangscope_range_begin(const char* name);
void hangscope_range_end(const char* name);

/* One call of a handler. It is valid until the handler returns. */
typedef struct hangscope_request hangscope_request;
typedef void (*hangscope_handler)(hangscope_request* request, void* user);

/* Has `hangscope request NAME key=value...` call `handler`, on a thread of its own. A name is 1 to
 * 63 letters, digits, '_', '-' and '.'. A null handler removes it, and waits up to 2 s for calls
 * under way; do so before freeing `user`. Returns 0, or an errno value: EBUSY if a call is left,
 * EINVAL for a bad name, and EEXIST for one that `hangscope request` keeps for itself. */
int hangscope_register_handler(const char* name, hangscope_handler handler, void* user);

/* The value given for `key`, or null. */
const char* hangscope_argument(const hangscope_request* request, const char* key);
/* The keys that were given, from 0, and then null. */
const char* hangscope_argument_key(const hangscope_request* request, size_t index);
/* Adds to the answer. Returns 0, or EPIPE once nobody waits for it. */
int hangscope_reply(hangscope_request* request, const char* text, size_t size);
/* Gives this reason in place of an answer. */
void hangscope_fail(hangscope_request* request, const char* reason);

#ifdef __cplusplus
}
#endif

#endif

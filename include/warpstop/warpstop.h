/* The debugger's interface for programs that link libwarpstop.so. docs/api.md has examples.
 *
 * Any thread may call these functions. The first call starts the debugger in this process. */

#ifndef WARPSTOP_WARPSTOP_H
#define WARPSTOP_WARPSTOP_H

#define WARPSTOP_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* What a command gave, or what is known of a stop. Only the library makes these: members may be added at the end. */
typedef struct warpstop_output {
  const char* text; /* as the CLI prints it */
  const char* json; /* the same as one JSON object */
} warpstop_output;

/* Runs on a thread of the library while the kernel is stopped. It may call any function here, but must make no CUDA
 * call. The kernel resumes when it returns. `stop` is valid until then. */
typedef void (*warpstop_stop_handler)(const warpstop_output* stop, void* context);

/* Such as "0.1.0". */
WARPSTOP_API const char* warpstop_version(void);

/* Sets a breakpoint, written as after `break`: "reduce.cu:14 if i == 3". Gives its number, or -1. */
WARPSTOP_API int warpstop_break(const char* location);

/* Runs a command and waits for it; one that resumes a kernel returns at the next stop. Gives NULL if it failed.
 * Several lines run in order, up to the first that fails, and give the last one's output. */
WARPSTOP_API warpstop_output* warpstop_command(const char* line);

/* Releases what warpstop_command() gave. NULL is allowed. */
WARPSTOP_API void warpstop_free(warpstop_output* output);

/* Calls `handler` at each stop, in place of what WARPSTOP_ON_STOP says. NULL removes it. Gives 0, or -1. */
WARPSTOP_API int warpstop_on_stop(warpstop_stop_handler handler, void* context);

/* Why this thread's last call failed. Valid until its next call. */
WARPSTOP_API const char* warpstop_last_error(void);

#ifdef __cplusplus
}
#endif

#endif

/* Preloaded, it makes allocations of the debugger fail. By default those are the ones for a stopped block's shared
 * memory, whose size nothing else has. With FAIL_ANYWHERE set, one of any size fails each time that the debugger has
 * set its reserve aside, and ever later after that. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

extern void* __libc_malloc(size_t size);

static int is_in_debugger(void* code) {
  Dl_info caller;
  return dladdr(code, &caller) && strstr(caller.dli_fname, "libwarpstop");
}

static int fails_anywhere(size_t size, void* code) {
  static atomic_long countdown, distance;
  if (size == 4000000) { /* see memory_reserve.cpp */
    countdown = distance += 31;
    return 0;
  }
  if (countdown <= 0 || !is_in_debugger(code) || --countdown != 0) return 0;
  static const char news[] = "an allocation failed\n";
  return write(STDERR_FILENO, news, sizeof news - 1) > 0;
}

void* malloc(size_t size) {
  void* code = __builtin_return_address(0);
  const int is_of_block = size >= 41000 && size < 43000; /* see kOddShared in memory.cu */
  const int fails = getenv("FAIL_ANYWHERE") ? fails_anywhere(size, code) : is_of_block && is_in_debugger(code);
  return fails ? NULL : __libc_malloc(size);
}

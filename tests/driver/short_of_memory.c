/* Preloaded, it leaves the debugger with no memory for a stopped block's shared memory, whose size nothing else has. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

extern void* __libc_malloc(size_t size);

void* malloc(size_t size) {
  Dl_info caller;
  const int is_of_block = size >= 41000 && size < 43000; /* see kOddShared in memory.cu */
  if (is_of_block && dladdr(__builtin_return_address(0), &caller) && strstr(caller.dli_fname, "libwarpstop"))
    return NULL;
  return __libc_malloc(size);
}

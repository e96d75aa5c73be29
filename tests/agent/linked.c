/* A C program that links the real library. It has no kernel, so its breakpoint never binds. */

#include <stdio.h>
#include <stdlib.h>
#include <warpstop/warpstop.h>

static void show(const char* line) {
  warpstop_output* output = warpstop_command(line);
  if (output == NULL) {
    printf("error: %s\n", warpstop_last_error());
  } else {
    printf("%s%s\n", output->text, output->json);
  }
  warpstop_free(output);
}

int main(void) {
  printf("version %s\n", warpstop_version());
  printf("injection %s\n", getenv("CUDA_INJECTION64_PATH"));
  printf("breakpoint %d\n", warpstop_break("nowhere.cu:3"));
  printf("breakpoint %d\n", warpstop_break(NULL));
  show("commands 1\nprint 1");
  show("info breakpoints");
  show("frobnicate");
  return 0;
}

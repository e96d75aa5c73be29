// What the test programs share. Each prints the same text in every run, and exits 1 at the first call that fails.
// The tests name a line of a kernel by the `@word` in its comment.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

#define CHECK(call) check(call, #call, __LINE__)

inline void check(int status, const char* call, int line) {
  if (status == 0) return;
  std::fprintf(stderr, "line %d: %s gave %d\n", line, call, status);
  std::exit(1);
}

inline void print_digest(const char* label, const unsigned* words, size_t count) {
  unsigned digest = 0;
  for (size_t i = 0; i < count; ++i) digest = digest * 16777619 + words[i];
  std::printf("%s: first %u, last %u, digest %08x\n", label, words[0], words[count - 1], digest);
}

struct Mode {
  const char* name;
  void (*run)();
};

/// The argument after the mode's name: a path, for the modes that need one.
inline const char* mode_argument = "";

/// Runs the mode that the first argument names.
inline int run_mode(int argc, char** argv, std::initializer_list<Mode> modes) {
  if (argc > 2) mode_argument = argv[2];
  for (const Mode& mode : modes) {
    if (argc < 2 || std::strcmp(argv[1], mode.name) != 0) continue;
    mode.run();
    return 0;
  }
  std::fprintf(stderr, "no such mode\n");
  return 2;
}

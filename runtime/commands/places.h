#pragma once

#include <string>

#include "runtime/commands/output.h"
#include "runtime/commands/session.h"

// How threads and places in the code appear in data, and in text.
namespace warpstop::commands {

/// `[1, 0, 0]` and `(1,0,0)`.
Json coordinates_data(Dim3 at);
std::string coordinates_text(const Json& at);

/// `{"block": [1,0,0], "thread": [5,0,0]}` and `block (1,0,0), thread (5,0,0)`.
Json thread_data(const LaunchShape& shape, ThreadId id);
std::string thread_text(const Json& thread);

/// "pc" (`scale+0x40`), "function" and, if there is a line, "file" (its base name), "path" and "line".
Json place_data(const symbols::Symbols& symbols, symbols::Scope scope);
/// `scale at k.cu:12`; with the pc instead of the function if that is asked for, or if there is no line.
std::string place_text(const Json& place, bool with_pc = false);
/// `k.cu:12`, or nothing.
std::string line_text(const Json& place);

/// "name", "symbol", "grid" and "block"; and `saxpy<<<(2,1,1),(32,1,1)>>>`.
Json kernel_data(const device::Launch& launch);
std::string kernel_text(const Json& kernel);

/// `*` for a listing's row that is "in_focus".
const char* focus_mark(const Json& row);

/// The stopped launch's "kernel", its "focus", that thread's "place" and "arguments", and a member for each StopDetail.
Json focus_data(Session& session);
/// `[CUDA kernel 0, saxpy<<<...>>>, block (0,0,0), thread (5,0,0)]`, as a whole line with `lead` after the bracket.
std::string focus_text(const Json& focus, std::string_view lead = "");
/// `scale (n=4) at k.cu:12`, for a focus that has a "place".
std::string call_text(const Json& focus);
std::string stop_details_text(const Json& focus);

}  // namespace warpstop::commands

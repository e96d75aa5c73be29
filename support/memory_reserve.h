#pragma once

// Memory that is set aside for when the host runs out. Most code cannot survive the failure of a small allocation: it
// may come in a destructor, or while an earlier failure is reported. Freeing the reserve lets those succeed.

namespace warpstop {

/// Sets the reserve aside, unless that is done. Returns false if there is no memory for it.
bool keep_memory_reserve();
/// Returns false if there was no reserve to free.
bool free_memory_reserve();

}  // namespace warpstop

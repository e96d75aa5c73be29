#pragma once

namespace warpstop::cli::dap {

/// `warpstop dap`: serves one editor on standard input and output, until it disconnects. It may leave threads behind,
/// so the process must end without destructors. Throws an Error if the input is not the protocol.
void serve();

}  // namespace warpstop::cli::dap

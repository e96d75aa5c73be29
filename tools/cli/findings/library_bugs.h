#pragma once

// True bugs in released libraries, which their users cannot mend. They are told, but fail no check.

#include "tools/cli/findings/report.h"

namespace warpstop::cli {

/// If a finding is one of them: what is wrong, and what follows from it.
api::Text library_bug_text(const Bug& bug);

}  // namespace warpstop::cli

warpstop_pytest(install)

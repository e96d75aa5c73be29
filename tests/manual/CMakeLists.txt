warpstop_pytest(manual)

warpstop_pytest(stepping --moves=12)
warpstop_pytest(stepping_gpu -k "divergence/ or blocks/ or calls/" ${FEW_WORKERS})

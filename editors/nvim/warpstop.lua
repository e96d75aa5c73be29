-- warpstop for nvim-dap. docs/editors.md lists what else a configuration can hold.
local dap = require("dap")
dap.adapters.warpstop = { type = "executable", command = "warpstop", args = { "dap" } }
dap.configurations.cuda = {
  {
    type = "warpstop",
    request = "launch",
    name = "Debug kernels",
    program = function() return vim.fn.input("Program: ", vim.fn.getcwd() .. "/", "file") end,
  },
}

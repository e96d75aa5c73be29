# The shell, a sourced file and a log.
break kernels.cu:177
run
delete
printf "@ data[17] is %d\n", data[17]
shell printf '%s\n' 'printf "@ weights[2] is %d\n", weights[2]' > more.gdb
source more.gdb
set logging file scopes.log
set logging overwrite on
set logging redirect on
set logging enabled on
printf "bias is %.2f\n", bias
set logging enabled off
shell sed -n 's/^bias/@ in the log, bias/p' scopes.log
shell exit 3
printf "@ the shell ended with %d\n", $_shell_exitcode

#!/usr/bin/env bash
# Hunts the bug in the program lowpass.cu, on a GPU if there is one and else on the simulator.
# Usage: demo.sh [BUILD_DIR]
set -euo pipefail
examples=$(realpath --relative-base="$PWD" "$(dirname "$0")")
build=$(realpath --relative-base="$PWD" "${1:-$examples/../build}")
warpstop=$build/bin/warpstop program=$build/examples/lowpass
transcript=$(mktemp)
trap 'rm -f "$transcript"' EXIT

echo "$examples/lowpass.cu designs a filter whose gain should be 1. First, a run with no breakpoint."
"$warpstop" --batch --args "$program"

echo
echo "Now with the commands of $examples/lowpass.commands."
"$warpstop" --batch --echo -x "$examples/lowpass.commands" --args "$program" | tee "$transcript"

echo
if ! grep -qx 'The gain is 1.000.' "$transcript"; then
  echo "The gain should have been 1." >&2
  exit 1
fi
echo "The middle tap has offset 0, so sinc() divided 0 by 0. With that one value mended during the stop, the program"
echo "gives the right gain. To get the same prompt yourself:"
echo "  ${warpstop@Q} -ex 'break lowpass.cu:14 if isnan(tap)' -ex run --args ${program@Q}"

#!/usr/bin/env bash
# Hunts the bug in lowpass.cu, on a GPU if there is one and else on the simulator. Usage: demo.sh [BUILD_DIR]
set -euo pipefail
examples=$(realpath --relative-base="$PWD" "$(dirname "$0")")
build=$(realpath --relative-base="$PWD" "${1:-$examples/../build}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

launch=("$build/bin/warpstop" kernel "$build/examples/lowpass.cubin" lowpass --grid 4 --block 64
        --arg 'f32[255]' --arg 'f32[1]' --arg i32=255 --arg f32=0.125)
dumped_gain() { od -An -f "$scratch/arg1.bin" | tr -d ' '; }

echo "$examples/lowpass.cu designs a filter whose gain should be 1. First, a plain run."
"${launch[@]}" --batch --dump "$scratch"
echo "The gain is $(dumped_gain)."

echo
echo "Now under the debugger, with the commands of $examples/lowpass.commands."
"${launch[@]}" --batch --dump "$scratch" --echo -x "$examples/lowpass.commands"
gain=$(dumped_gain)

echo
if ! awk -v gain="$gain" 'BEGIN { exit !(gain ~ /^[0-9.]+$/ && gain > 0.999 && gain < 1.001) }'; then
  echo "The gain is $gain, and it should have been 1." >&2
  exit 1
fi
echo "The middle tap has offset 0, so sinc() divided 0 by 0. With that one value mended during the stop,"
echo "the gain is $(LC_ALL=C printf %.3f "$gain"), which is right."
echo
echo "To get the same prompt yourself:"
printf ' '
for word in "${launch[@]}" -ex 'break lowpass.cu:14 if isnan(tap)' -ex run; do
  if [[ $word =~ ^[[:alnum:]_./=-]+$ ]]; then printf ' %s' "$word"; else printf ' %s' "${word@Q}"; fi
done
echo

#!/usr/bin/env bash
# Does what a new user does: clones the last commit, and runs `make install`. Then it tests that build's packages, and
# the installation once the clone is gone.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

git clone --quiet "file://$root" clone
[[ -d $root/.tools ]] && ln -s "$root/.tools" clone/.tools  # so that set-up fetches nothing again
export PATH=$PATH:$root/.tools/bin
make -C clone install PREFIX="$scratch/prefix"
"$root/tools/setup.sh" --test
"$root/.tools/bin/pytest" "$root/tests/install" --build=clone/build
rm -rf clone

nvcc -arch=sm_90 -G -cubin "$root/tests/e2e/kernels/saxpy.cu" -o saxpy.cubin
prefix/bin/warpstop kernel saxpy.cubin saxpy --device sim --grid 1 --block 32 --batch \
  --arg f32=2 --arg 'f32[32]=iota' --arg 'f32[32]' -ex 'break saxpy.cu:4 if i == 5' -ex run -ex 'output scaled' >output
cat output
[[ $(tail -n 1 output) == 10 ]]

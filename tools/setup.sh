#!/usr/bin/env bash
# Says what the build lacks, and then installs it: system packages with apt, and everything else into .tools.
# It prints nothing when nothing is missing.
#
# Usage: tools/setup.sh [--lint] [--test] [--launchers] [--fuzz] [--triton] [--numba] [--wheel] [--check]
#   --lint       also what `make lint` needs
#   --test       also what the tests need: pytest, a DAP client, NumPy, the wheel's dependencies, gdb, and libraries
#                whose kernels the rewriter is tried on
#   --launchers  also Open MPI, Slurm and sshd, for the tests that start their own. No service is started or enabled
#   --fuzz       also what `make fuzz` needs
#   --triton     also the two versions of Triton whose tiles tests/locals reads, which take over a gigabyte
#   --numba      also Numba, whose variables tests/locals compares with Python's
#   --wheel      also what `make wheel` needs, but for micromamba
#   --check      only say what is missing, and exit 1 if anything is
set -euo pipefail
tools=$(cd "$(dirname "$0")/.." && pwd)/.tools
PATH=$tools/bin:$PATH:${CUDA_HOME:-/usr/local/cuda}/bin:/usr/sbin

cuda_version=13.0
# mypy reads the types of the last two.
linters=(ruff==0.17.8 mypy==2.5.0 numpy pytest==9.2.0)
# The last two are what pytest needs on Python 3.10.
pytest=(pytest==9.2.0 pytest-xdist==3.9.0 exceptiongroup tomli)
dap_client=dap-python==0.5.0
# What building and installing the wheel asks for, so that its test needs no index.
wheelhouse=(scikit-build-core numpy 'nvidia-cuda-cupti==13.*' nvidia-cuda-nvdisasm nvidia-cuda-cuobjdump)
numba=(numba-cuda==0.30.4 numba==0.68.1 'cuda-bindings==13.*' "nvidia-nvvm==$cuda_version.*")
auditwheel=auditwheel==6.8.2
lint=false test=false launchers=false fuzz=false triton=false with_numba=false wheel=false check=false
for option in "$@"; do
  case $option in
    --lint) lint=true ;;
    --test) test=true ;;
    --launchers) launchers=true ;;
    --fuzz) fuzz=true ;;
    --triton) triton=true ;;
    --numba) with_numba=true ;;
    --wheel) wheel=true ;;
    --check) check=true ;;
    *) echo "usage: $0 [--lint] [--test] [--launchers] [--fuzz] [--triton] [--numba] [--wheel] [--check]" >&2
       exit 2 ;;
  esac
done

have() { command -v "$1" >/dev/null; }
have_header() { have g++ && echo "#if !__has_include(<$1>)"$'\n#error\n#endif' | g++ -E -x c++ - &>/dev/null; }
have_nvcc() { [[ $(nvcc --version 2>/dev/null) =~ release\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= ${cuda_version%.*})); }

# have_in_toolkit FILE FOLDER...
have_in_toolkit() {
  local root folder
  for root in "$(dirname "$(realpath "$(command -v nvcc || echo .)")")/.." "${CUDA_HOME:-/usr/local/cuda}" \
              "$tools/conda" "$tools/wheels/nvidia/cu13"; do
    for folder in "${@:2}"; do
      [[ -f $root/$folder/$1 ]] && return
    done
  done
  return 1
}

find_missing() {
  packages=() services=() cuda=() python=()
  local pair part
  for pair in g++:g++ cmake:cmake ninja:ninja-build python3:python3 git:git; do
    have "${pair%:*}" || packages+=("${pair#*:}")
  done
  for pair in fmt/core.h:libfmt-dev doctest/doctest.h:doctest-dev \
              elfutils/libdw.h:libdw-dev libelf.h:libelf-dev CLI/App.hpp:libcli11-dev histedit.h:libedit-dev \
              nlohmann/json.hpp:nlohmann-json3-dev zstd.h:libzstd-dev lz4.h:liblz4-dev; do
    have_header "${pair%:*}" || packages+=("${pair#*:}")
  done
  # Boost's headers come in one package, so they say nothing of this library.
  [[ $(g++ -print-file-name=libboost_context.so 2>/dev/null) == /* ]] || packages+=(libboost-context-dev)
  have_nvcc || cuda+=(nvcc)
  have_in_toolkit cupti.h include extras/CUPTI/include targets/x86_64-linux/include || cuda+=(cupti)
  for part in nvdisasm cuobjdump; do have $part || cuda+=("$part"); done
  if $test; then
    have_in_toolkit libcublas.so.13 lib lib64 || cuda+=(cublas)
    have_in_toolkit libcurand.so.10 lib lib64 || cuda+=(curand)
    have pkg-config || packages+=(pkg-config)
    have groff || packages+=(groff-base)
    have gdb || packages+=(gdb)
    [[ -x $tools/bin/pytest ]] || python+=(pytest)
    [[ -d $tools/dap/dap ]] || python+=(dap-python)
    [[ -d $tools/numpy/numpy ]] || python+=(numpy)
    [[ -d $tools/wheelhouse ]] || python+=(wheelhouse)
  fi
  if $launchers; then
    for pair in mpirun.openmpi:openmpi-bin srun:slurm-client ip:iproute2; do
      have "${pair%:*}" || packages+=("${pair#*:}")
    done
    # Each is PROGRAM:PACKAGE:SERVICE.
    for part in slurmctld:slurmctld:slurmctld slurmd:slurmd:slurmd munged:munge:munge sshd:openssh-server:ssh; do
      pair=${part#*:}
      have "${part%%:*}" || { packages+=("${pair%:*}") && services+=("${pair#*:}"); }
    done
  fi
  if $wheel; then
    [[ -x $tools/venv/bin/auditwheel ]] || python+=(auditwheel)
  fi
  if $fuzz; then
    have clang++ || packages+=(clang)
    [[ $(clang++ -print-file-name=libclang_rt.fuzzer-x86_64.a 2>/dev/null) == /* ]] || packages+=(libclang-rt-dev)
  fi
  if $triton; then [[ -d $tools/triton/newest ]] || python+=(triton); fi
  if $with_numba; then [[ -d $(echo "$tools"/numba/lib/*/site-packages/numba_cuda) ]] || python+=(numba); fi
  if $lint; then
    for part in clang-format clang-tidy; do have $part || packages+=("$part"); done
    [[ -x $tools/venv/bin/ruff && -x $tools/venv/bin/mypy && -x $tools/venv/bin/pytest ]] || python+=(linters)
  fi
  if ((${#cuda[@]} + ${#python[@]})) && ! python3 -c 'import ensurepip' &>/dev/null; then packages+=(python3-venv); fi
}

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

install_packages() {
  have apt-get || { echo "There is no apt-get here. Install those with your system's package manager." >&2 && exit 1; }
  local apt=(as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  "${apt[@]}" update || true  # one stale source must not stop the others from being used
  "${apt[@]}" install -y --no-install-recommends "$@"
}

# Debian starts a package's service when it is installed, unless policy-rc.d forbids that, and again at each boot.
install_without_services() (
  policy=/usr/sbin/policy-rc.d
  if [[ ! -e $policy ]]; then
    trap 'as_root rm -f $policy' EXIT
    printf '#!/bin/sh\nexit 101\n' | as_root install -m 755 /dev/stdin $policy
  fi
  install_packages "$@"
  for service in "${services[@]}"; do
    for unit in {/usr,}/lib/systemd/system/"$service".{service,socket}; do
      if [[ -f $unit ]] && have systemctl; then as_root systemctl --quiet disable "${unit##*/}"; fi
    done
    if [[ -f /etc/init.d/$service ]]; then as_root update-rc.d "$service" disable; fi
  done
)

run_pip() {
  [[ -x $tools/venv/bin/pip ]] || python3 -m venv "$tools/venv"
  "$tools/venv/bin/pip" --quiet --disable-pip-version-check "$@"
}

pip_install() { run_pip install "$@"; }

# A folder of pure Python rather than a virtual environment, since the tests of PyTorch run in the python3 that has it.
install_pytest() {
  pip_install --upgrade --target "$tools/pytest" --platform any --only-binary :all: "${pytest[@]}"
  mkdir -p "$tools/bin"
  cat >"$tools/bin/pytest" <<'END'
#!/usr/bin/env python3
import os, sys
sys.path[0] = os.path.join(os.path.dirname(sys.path[0]), "pytest")
import pytest
sys.exit(pytest.main())
END
  chmod +x "$tools/bin/pytest"
}

install_python_tool() {
  case $1 in
    linters) pip_install --no-compile "${linters[@]}" ;;
    dap-python) pip_install --upgrade --target "$tools/dap" "$dap_client" ;;
    auditwheel) pip_install --no-compile "$auditwheel" ;;
    pytest) install_pytest ;;
    numpy) pip_install --no-compile --upgrade --target "$tools/numpy" numpy ;;
    triton)
      pip_install --no-compile --upgrade --target "$tools/triton/3.6" 'triton==3.6.*'
      pip_install --no-compile --upgrade --target "$tools/triton/newest" triton
      ;;
    numba)  # It looks for NVVM in its own environment.
      python3 -m venv --without-pip "$tools/numba"
      run_pip --python "$tools/numba/bin/python" install --no-compile "${numba[@]}"
      ;;
    wheelhouse)
      run_pip download --only-binary :all: --dest "$tools/wheelhouse.part" "${wheelhouse[@]}"
      mv "$tools/wheelhouse.part" "$tools/wheelhouse"
      ;;
  esac
}

install_from_conda() {
  local conda action=create names
  conda=$(command -v micromamba || command -v conda) || return
  [[ -d $tools/conda/conda-meta ]] && action=install
  case $1 in
    nvcc) names=(cuda-nvcc-impl cuda-cudart cuda-cudart-static cuda-driver-dev cuda-cccl) ;;
    cupti) names=(cuda-cupti cuda-cupti-dev) ;;
    cublas | curand) names=("lib$1") ;;
    *) names=("cuda-$1") ;;
  esac
  "$conda" $action --yes --quiet --prefix "$tools/conda" --override-channels --channel conda-forge \
    "cuda-version=$cuda_version" "${names[@]}"
}

install_from_wheels() {
  local names=("nvidia-cuda-$1==$cuda_version.*")
  case $1 in
    nvcc) names+=(nvidia-{nvvm,cuda-crt,cuda-runtime,cuda-cccl}"==$cuda_version.*") ;;
    cublas) names=('nvidia-cublas==13.0.*') ;;
    curand) names=('nvidia-curand==10.4.*') ;;
    nvdisasm | cuobjdump) names=("nvidia-cuda-$1==${cuda_version%.*}.*") ;;  # newer ones read older code
  esac
  # The wheels share one folder, which pip would replace rather than add to.
  pip_install --target "$tools/wheels.part" "${names[@]}"
  mkdir -p "$tools/wheels"
  cp -r "$tools/wheels.part/nvidia" "$tools/wheels"
  rm -r "$tools/wheels.part"
}

install_cuda_part() {
  local from=$tools/conda/bin
  if ! install_from_conda "$1"; then
    echo "Taking $1 from NVIDIA's Python wheels, since conda-forge cannot give it here."
    install_from_wheels "$1"
    from=$tools/wheels/nvidia/cu13/bin
  fi
  [[ $1 == cupti || $1 == cublas || $1 == curand ]] && return
  mkdir -p "$tools/bin"
  ln -sf "$from/$1" "$tools/bin/$1"
  hash -r
}

find_missing
((${#packages[@]} + ${#cuda[@]} + ${#python[@]})) || exit 0
echo "Set-up: this machine lacks"
((${#packages[@]} == 0)) || echo "  system packages, to be installed with apt: ${packages[*]}"
((${#cuda[@]} == 0)) || echo "  parts of CUDA $cuda_version, to go into $tools: ${cuda[*]}"
((${#python[@]} == 0)) || echo "  Python tools, to go into $tools: ${python[*]}"
if $check; then exit 1; fi

if ((${#services[@]})); then
  install_without_services "${packages[@]}"
elif ((${#packages[@]})); then
  install_packages "${packages[@]}"
fi
for part in "${python[@]}"; do install_python_tool "$part"; done
for part in "${cuda[@]}"; do install_cuda_part "$part"; done
echo "Set-up is done."

"""Uses warpstop as people do at work: installed, unprivileged and with several ranks."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.harness.sandbox import Sandbox, commands, in_order

NOBODY = 65534
IN_ONE_THREAD = "reduce.cu:16 if blockIdx.x == 2 && threadIdx.x == 0"
SUM = "1 + 2 + ... + 1000 = 500500\n"
TORCH = """import importlib.util
if importlib.util.find_spec("torch"):
    import torch
    print(torch.ones(4).cuda().sum().item())
    print(len({line.split()[-1] for line in open("/proc/self/maps") if "libcupti" in line}), "CUPTI")
"""


def device_option(box: Sandbox) -> list[str]:
    """For a copy of warpstop, which must find the simulated CUDA from its own place."""
    return ["--device", box.options.device]


def test_doctor_passes(box):
    finished = box.run(box.warpstop, "doctor", box.build / "examples/reduce", **box.options.cuda_variables)
    in_order(finished.stdout, "GPU 0: ", "ok       stop and resume", "1 kernel: reduce", "No problems")


def test_four_ranks_stop_and_finish(box):
    env = {
        "LD_PRELOAD": box.build / "lib/libwarpstop.so",
        "WARPSTOP_BREAK": IN_ONE_THREAD,
        **box.options.cuda_variables,
    }
    ranks = [box.start(box.build / "examples/reduce", OMPI_COMM_WORLD_RANK=rank, **env) for rank in range(4)]
    for rank in ranks:
        rank.expect("warpstop attach")
    lines = ["print arg1", "rank 3 print blockIdx.x", "rank 1 continue", "continue"]
    finished = box.run(box.warpstop, "attach", "all", "--via", "env", "--batch", *commands(*lines))
    in_order(finished.stdout, "ranks 0-3 at reduce.cu:16\n", "[ranks 0-3] $1 = 1000\n", "[rank 3] $2 = 2\n")
    in_order(finished.stdout, "ranks 0,2-3 at reduce.cu:16; rank 1 exited\n", "ranks 0-3 exited\n")
    for rank in ranks:
        assert rank.finish() == 0
        in_order(rank.output, SUM)


def test_an_unprivileged_user_with_ptrace_denied(box):
    # The checkout may be closed to that user.
    for name in ("bin/warpstop", "examples/reduce"):
        (box.folder / name).parent.mkdir()
        shutil.copy(box.build / name, box.folder / name)
    shutil.copytree(box.build / "lib", box.folder / "lib", symlinks=True)
    if os.geteuid() == 0:
        os.chown(box.folder, NOBODY, NOBODY)
    script = commands(f"break {IN_ONE_THREAD}", "run", "print arg1 / 100", "continue")
    command = ["bin/warpstop", "--batch", *device_option(box), *script, "--args", "examples/reduce"]
    finished = box.run(sys.executable, Path(__file__).with_name("confined.py"), *command)
    in_order(finished.stdout, "ptrace denied", "Breakpoint 1, ", "$1 = 10\n", SUM, "exited normally")
    assert not finished.stdout.startswith("user 0,"), str(finished)


@pytest.mark.skipif(not shutil.which("dpkg-deb"), reason="dpkg is not installed")
def test_the_package_debugs_a_program(box):
    if not list(box.build.glob("packages/*.deb")):
        box.run("cpack", "--config", box.build / "CPackConfig.cmake", "-G", "DEB", "-B", box.folder / "packages")
    box.run("dpkg-deb", "--extract", [*box.build.glob("packages/*.deb"), *box.folder.glob("packages/*.deb")][0], "root")
    script = commands(f"break {IN_ONE_THREAD}", "run", "print arg1", "continue")
    finished = box.run(
        "root/usr/bin/warpstop", "--batch", *device_option(box), *script, "--args", box.build / "examples/reduce"
    )
    in_order(finished.stdout, "Breakpoint 1, ", "$1 = 1000\n", SUM)


def test_every_launch_is_counted(box):
    for first in ([], ["tbreak often", "run", "continue"]):
        census = box.build / "test-data/workflow/census"
        finished = box.run(
            box.warpstop, "--batch", "--json", *commands(*first), "--args", census, **box.options.cuda_variables
        )
        summary = next(each["data"]["summary"] for each in finished.messages() if "summary" in each.get("data", {}))
        rows = {
            name: [each for each in summary["launches"] if each["name"] == name]
            for name in ("often", "growing", "too_wide", "captured")
        }
        assert [(each["count"], each["device"], each["grid"], each["block"]) for each in rows["often"]] == [
            (100, 0, [2, 3, 1], [64, 1, 1])
        ], summary
        assert [each["count"] for each in rows["growing"]] == [1] * 8 + [12], summary
        in_order(rows["too_wide"][0]["remark"], "rejected")
        in_order(rows["captured"][0]["remark"], "captured")
        assert (summary["total"], summary["graph_launches"]) == (120, 3), summary


@pytest.mark.gpu("PyTorch needs one")
def test_pytorch_keeps_its_own_cupti(box):
    env = box.options.cuda_variables
    finished = box.run(box.warpstop, "--batch", "--summary", "--args", sys.executable, "-c", TORCH, **env)
    if "never initialized CUDA" in finished.stdout:
        pytest.skip("PyTorch is not installed")
    in_order(finished.stdout, "4.0\n1 CUPTI\n", "reduce_kernel", "exited normally")

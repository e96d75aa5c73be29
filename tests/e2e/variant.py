"""A script in one of its builds, for the chosen device and architecture."""

import shlex

import pytest

from tests.e2e.checks import check_same_bytes, check_step, check_values, read_buffers
from tests.e2e.script import Script, all_scripts
from tests.harness import Options
from tests.harness.sandbox import Sandbox, commands


class Variant:
    def __init__(self, script: Script, build: str, options: Options):
        self.script = script
        self.name = f"{script.name}[{build}]"
        self.folder = script.source.parent  # the launch runs there
        device = "sim" if options.simulated else "gpu"
        self.tags = frozenset({build, device, f"sm_{options.arch}"})
        self.launch = (str(options.data_folder() / script.cubin(build)), *script.kernel_arguments(self.tags))
        self.skip_reason = script.excludes(options.arch)
        for setting in self.settings("only"):
            wanted, _, reason = setting.partition(" ")
            if wanted != device:
                self.skip_reason = f"only on {'a GPU' if wanted == 'gpu' else 'the simulator'}: {reason}"

    def settings(self, key: str) -> list[str]:
        return self.script.settings(key, self.tags)

    def run(self, box: Sandbox) -> None:
        """Gives the script's commands to `warpstop kernel`, and checks the answers, the status and the buffers."""
        if self.skip_reason:
            pytest.skip(self.skip_reason)
        steps = self.script.steps(self.tags)
        command = [str(box.warpstop), "kernel", *self.launch, *box.options.device_words]
        dump, plain = box.folder / "dump", box.folder / "plain"
        lines = commands(*(step.command for step in steps))
        finished = box.run(*command, "--batch", "--json", "--dump", dump, *lines, status=None, cwd=self.folder)
        answers = finished.answers()
        transcript = "".join(f"(warpstop) {result['line']}\n{output}" for result, output in answers)
        print(f"$ {shlex.join(command)}\n{transcript}{finished.stderr}")

        for step, (result, output) in zip(steps, answers, strict=False):
            check_step(step, result, output)
        if len(answers) < len(steps):
            pytest.fail(f"ended with status {finished.status} before it answered `{steps[len(answers)].command}`")
        stated = self.settings("status")
        caught = any(stop["reason"] == "catchpoint" for stop in finished.events("stopped"))
        status, expected = (
            finished.status,
            int(stated[0]) if stated else int(caught or any(step.fails for step in steps)),
        )
        assert status == expected

        for statement in self.settings("result"):
            if statement == "plain":
                box.run(*command, "--batch", "--dump", plain, "-ex", "run", cwd=self.folder)
                check_same_bytes(dump, plain)
            else:
                check_values(statement, read_buffers(dump, self.launch))


def all_variants(options: Options) -> list[Variant]:
    return [Variant(script, build, options) for script in all_scripts() for build in script.builds]

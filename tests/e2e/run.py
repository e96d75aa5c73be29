#!/usr/bin/env python3
"""Runs the end-to-end scripts through `warpstop kernel`, on the simulator or a GPU. script.py gives their format."""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import harness
from checks import check_same_bytes, check_step, check_values, read_buffers
from harness import Case, Failure, Skip
from script import BUILDS, Script, Step, all_scripts


class Variant:
    """One script in one build, on the chosen device."""

    def __init__(self, script: Script, build: str, options: argparse.Namespace):
        self.script = script
        self.options = options
        self.name = f"{script.name}[{build}]"
        self.device = "sim" if options.device == "sim" else "gpu"
        self.tags = frozenset({build, self.device, f"sm_{options.arch}"})
        self.cubin = harness.data_folder(options, options.arch) / script.cubin(build)
        self.arguments = script.kernel_arguments(self.tags)

    def debug(self) -> None:
        steps = self.script.steps(self.tags)
        with tempfile.TemporaryDirectory() as scratch:
            dump = Path(scratch, "dump")
            commands = [word for step in steps for word in ("-ex", step.command)]
            finished = self._warpstop([], ["--batch", "--json", "--dump", dump, *commands])
            answers = _answers(finished.stdout)
            transcript = "".join(f"(warpstop) {result['line']}\n{output}" for result, output in answers)
            if self.options.show:
                print(f"--- {self.name}\n{transcript}{finished.stderr}")
            try:
                self._check_run(steps, answers, finished)
                self._check_results(dump, Path(scratch, "plain"))
            except (Failure, FileNotFoundError) as failure:
                again = shlex.join(map(str, self._command([], [])))
                raise Failure(f"{failure}\n$ {again}\n{transcript}{finished.stderr}") from None

    def verify(self, seed: int) -> None:
        for setting in self.script.settings("verify", self.tags):
            raise Skip(setting.removeprefix("no").strip())
        sample = ["--sample", self.options.sample] if self.options.sample else []
        finished = self._warpstop(["verify"], ["--seed", seed, *sample])
        if finished.status != 0:
            raise Failure(f"verify failed\n{finished}")

    def _command(self, before: list, after: list) -> list:
        program = self.options.build / "bin" / "warpstop"
        return [program, *before, "kernel", self.cubin, *self.arguments, "--device", self.options.device, *after]

    def _warpstop(self, before: list, after: list) -> harness.Finished:
        if reason := self.script.excludes(self.options.arch):
            raise Skip(reason)
        for setting in self.script.settings("only", self.tags):
            device, _, reason = setting.partition(" ")
            if device != self.device:
                raise Skip(f"only on the {'GPU' if device == 'gpu' else 'simulator'}: {reason}")
        return harness.run(self._command(before, after), timeout=self.options.timeout, cwd=self.script.source.parent)

    def _check_run(self, steps: list[Step], answers: list[tuple[dict, str]], finished: harness.Finished) -> None:
        status = finished.status
        for step, (result, output) in zip(steps, answers, strict=False):
            check_step(step, result, output)
        if len(answers) < len(steps):
            raise Failure(f"ended with status {status} before it answered `{steps[len(answers)].command}`")
        stated = self.script.settings("status", self.tags)
        caught = any(stop["reason"] == "catchpoint" for stop in finished.events("stopped"))
        expected = int(stated[0]) if stated else int(caught or any(step.fails for step in steps))
        if status != expected:
            raise Failure(f"exit status {status}, expected {expected}")

    def _check_results(self, dump: Path, plain: Path) -> None:
        for statement in self.script.settings("result", self.tags):
            if statement != "plain":
                check_values(statement, read_buffers(dump, self.arguments))
                continue
            finished = self._warpstop([], ["--batch", "--dump", plain, "-ex", "run"])
            if finished.status != 0:
                raise Failure(f"the plain run failed\n{finished}")
            check_same_bytes(dump, plain)


def _answers(stdout: str) -> list[tuple[dict, str]]:
    """Each command's result, with the text that a terminal would have shown since the command before."""
    answers, output = [], ""
    for line in stdout.splitlines():
        message = json.loads(line) if line.startswith('{"') else {"text": line}  # a kernel's printf is not JSON
        output += "".join(message[key].rstrip("\n") + "\n" for key in ("text", "error") if message.get(key))
        if message.get("type") == "result":
            answers.append((message, output))
            output = ""
    return answers


def _verify_cases(variants: list[Variant], seeds: list[int]) -> list[Case]:
    launches: dict[tuple, Variant] = {}
    for variant in variants:
        launch = (variant.cubin, *variant.arguments)
        if launch not in launches or variant.script.settings("verify", variant.tags):
            launches[launch] = variant
    return [
        Case(f"{each.name} seed {seed}", partial(each.verify, seed)) for each in launches.values() for seed in seeds
    ]


def main() -> int:
    parser = harness.argument_parser(__doc__)
    harness.add_arch_option(parser)
    parser.add_argument("--make", action="store_true", help="first build the CLI and the selected cases' cubins")
    parser.add_argument("--show", action="store_true", help="print each case's transcript")
    parser.add_argument("--verify", action="store_true", help="run `warpstop verify` on each script's launch instead")
    parser.add_argument("--sample", type=int, help="with --verify: sites for each launch (default: all)")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1], help="with --verify")
    parser.add_argument("--list-cubins", action="store_true", help="print CUBIN|SOURCE|FLAGS lines, for CMake")
    options = parser.parse_args()

    pairs = [(script, build) for script in all_scripts() for build in script.builds]
    if options.list_cubins:
        pairs = [(script, build) for script, build in pairs if not script.excludes(options.arch)]
        print("\n".join(sorted({f"{script.cubin(build)}|{script.source}|{BUILDS[build]}" for script, build in pairs})))
        return 0
    variants = [Variant(script, build, options) for script, build in pairs]
    variants = [variant for variant in variants if harness.selected(variant.name, options)]
    if options.make:
        cubins = {each.cubin.relative_to(options.build) for each in variants if not each.script.excludes(options.arch)}
        if subprocess.call(["ninja", "-C", options.build, f"-j{options.jobs}", "warpstop", *cubins]) != 0:
            return 1
    if options.verify:
        return harness.run_cases(_verify_cases(variants, options.seeds), options)
    return harness.run_cases([Case(variant.name, variant.debug) for variant in variants], options)


if __name__ == "__main__":
    sys.exit(main())

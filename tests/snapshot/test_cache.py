"""Rewritten kernels that one process leaves on disk for the next."""

from pathlib import Path

from tests.harness.sandbox import commands
from tests.snapshot.launches import kernel, line, results

LINES = [f"tbreak {line('fill')} if blockIdx.x == 1", "run", "continue"]


def entries(folder: Path) -> dict[Path, int]:
    """An entry that is stored again is a new file."""
    return {file: file.stat().st_ino for file in folder.rglob("*.entry")}


def test_later_runs_use_what_is_sound_and_replace_the_rest(box):
    folder = box.caches / "warpstop"
    plain = results(box, kernel(box, "reverse"))
    assert results(box, kernel(box, "reverse"), *LINES) == plain
    stored = entries(folder)
    assert stored
    assert results(box, kernel(box, "reverse"), *LINES) == plain
    assert entries(folder) == stored

    sound = {file: file.read_bytes() for file in stored}
    for file, content in sound.items():
        file.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    assert results(box, kernel(box, "reverse"), *LINES) == plain
    assert {file: file.read_bytes() for file in entries(folder)} == sound


def test_where_the_cache_is(box):
    def folders_used(**env: object) -> set[str]:
        before = entries(box.folder)
        finished = box.run(
            box.warpstop, *kernel(box, "reverse"), "--batch", *commands(*LINES), **{"XDG_CACHE_HOME": "", **env}
        )
        assert "exited normally" in finished.stdout
        return {str(file.parent.relative_to(box.folder)) for file in entries(box.folder).keys() - before.keys()}

    assert folders_used(WARPSTOP_CACHE_DIR="off") == set()
    assert folders_used(HOME="") == set()
    (box.folder / "file").touch()
    assert folders_used(WARPSTOP_CACHE_DIR=box.folder / "file/below") == set()
    assert folders_used(XDG_CACHE_HOME=box.folder / "xdg") == {"xdg/warpstop/shadows"}
    assert folders_used(WARPSTOP_CACHE_DIR=box.folder / "own", XDG_CACHE_HOME=box.folder / "other") == {"own/shadows"}
    assert folders_used(WARPSTOP_CACHE_DIR="relative") == {".cache/warpstop/shadows"}

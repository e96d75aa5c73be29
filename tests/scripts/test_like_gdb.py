"""The same script under warpstop, and under gdb on the same code compiled for the host. Their output must be equal."""

import random
import re
import shutil

import pytest

from tests.harness import cases
from tests.scripts.launches import STOP, line, run_script

pytestmark = pytest.mark.skipif(not shutil.which("gdb"), reason="gdb is not installed")

LOOPS = r"""
set $i = 0
while $i++ < 4
  set $j = 0
  while 1
    if ++$j > $i
      loop_break
    end
    # a comment
    if $j == 2
      loop_continue
    else
      printf "%d%d ", $i, $j
    end
  end
  echo |\n
end
if 0.0
  echo wrong\n
end
if (out)
else
  echo wrong\n
end
print digits[--$i]
print $i
"""
DEFINITIONS = r"""
define words
  echo $argc [$arg0] [$arg1] $arg0x\n
  if $argc > 2
    echo [$arg2]\n
  end
end
document words
Shows its words.
if in doubt
end
words 1+2 "a b"
wor 'c d' e\ f g
help words
define total
  set $total = 0
  set $k = 0
  while $k < $argc
    eval "set $total = $total + $arg%d", $k++
  end
  print $total
end
total 1 2 digits[5]
define countdown
  if $arg0 > 0
    printf "%d ", $arg0
    countdown $arg0-1
  end
end
countdown 20
define maker
  define made
    echo made\n
  end
end
maker
made
show user countdown
"""
TEXTS = r"""
printf "%5d|%-5d|%+d|%c|%s|%d|%x|%p|%lu|%hd|%%|%o\n", 1, 2, 3, 65, "a, b", 2.5, -1, 0, -1L, 70000, 8
printf "%s|%.3s|%8s|%-14s|\n", greeting, &greeting[1], &greeting[6], shape.name
printf "%f %.2e %g %10.4f\n", shape.centre.x, 12345.678, shape.centre.y, 1.0 / 3
printf "%d\t\"%d\"\\\n", digits[(1, 2)], ','
printf "no arguments\n"
echo   x"y"z\q\101\n
echo one \
two\n
"""
PRETTY = "set print pretty\nprint shape\nprint shape.corners\nprint/x shape.sides\nset print pretty off\nprint shape\n"
SEARCHES = r"""
find &digits[0], +32, 1, 4
print $numfound
print *(int*)$_
find /2 &digits[0], &digits[7], 1
find &digits[0], &digits[7], 4
find /b &greeting[0], +12, 'l', 'l'
find /h /1 &digits[0], +32, 9, 0
find &greeting[0], +12, "hello"
find &shape, +sizeof(shape), 8.0f
find &digits[0], +32, 99
print $numfound
"""
FILES = r"""
shell printf 'print 1\nif 1\nprint 2\nend\n' > inner
source inner
set logging file log
set logging overwrite on
set logging enabled on
print 3
set logging enabled off
set logging overwrite off
set logging redirect on
set logging enabled on
print 4
set logging enabled off
!cat log
shell exit 7
print $_shell_exitcode
"""
LISTS = rf"""
define report
  printf "depth %d\n", $arg0
end
set $hits = 0
echo (
break {line("descend")}
echo )\n
commands
  silent
  set $hits += 1
  report depth
  if depth != 1
    continue
  end
  echo stays\n
end
continue
print $hits
"""
NUMBERS = rf"""
print $_isvoid($_exitcode)
print $_isvoid($wanted)
echo (
break {line("descend")}
echo )\n
set $wanted = $bpnum
set $two = 2
print $wanted + $_isvoid($wanted)
condition $wanted depth <= $two
commands $wanted
  silent
  print depth
end
continue
disable $wanted
delete $bpnum
"""
SETTINGS = """
set width 0
set auto-load safe-path $debugdir
set height unlimited
set verbose off
set print thread-events off
set print repeats unlimited
set language c++
set follow-fork-mode parent
set $shift = 1
set $shift <<= 2
call $shift
print digits
print greeting
"""
SCRIPTS = {
    "numbers": NUMBERS,
    "settings": SETTINGS,
    "loops": LOOPS,
    "definitions": DEFINITIONS,
    "texts": TEXTS,
    "pretty": PRETTY,
    "searches": SEARCHES,
    "files": FILES,
    "lists": LISTS,
}


def outputs(box, script: str) -> list[str]:
    """What each debugger prints, without addresses, and without what a script puts in brackets."""
    ours = run_script(box, rf"{STOP}echo BEGIN\n" + f"\n{script}\necho END\n").stdout
    theirs = box.run("gdb", "-nx", "-batch", "-x", "script", box.build / "bin/scripts_host", status=None)
    if "BEGIN" not in theirs.stdout and "ptrace" in theirs.stderr:
        pytest.skip("gdb may not trace programs here")
    texts = [re.search(r"BEGIN\n(.*)END", text, re.DOTALL) for text in (ours, theirs.stdout)]
    assert all(texts), f"{ours}\n{theirs}"
    return [re.sub(r"0x[0-9a-f]{9,}|\(Breakpoint.*\n\)", "", text[1]) for text in texts]


@cases("script", SCRIPTS)
def test_the_output_is_gdbs(box, script):
    ours, theirs = outputs(box, script)
    assert ours == theirs and ours.count("\n") >= 3


def test_returned_values_and_advance_are_gdbs(box):
    names = ["char", "bool", "double", "long", "point", "mixed", "eight", "nothing"]
    script = "".join(f"advance give_{name}\nfinish\n" for name in names)
    script += f"advance descend\nadvance {line('ascend')}\nprint depth\nup 2\nfinish\nprint $ + 1\n"
    ours, theirs = (re.findall(r"^(?:Value returned is )?\$.*", text, re.MULTILINE) for text in outputs(box, script))
    assert ours == theirs and len(ours) == 10


def random_block(chance: random.Random, depth: int, in_loop: bool) -> list[str]:
    lines = []
    for _ in range(chance.randint(1, 4)):
        condition = f"($a + {chance.randrange(9)}) % {chance.randint(2, 4)}"
        kind = chance.choice(["set", "print", *(["if", "if", "while"] * (depth < 4)), *(["leave"] * in_loop)])
        if kind == "set":
            lines.append(f"set $a = ($a * {chance.randint(2, 9)} + 1) % 101")
        elif kind == "print":
            lines.append(rf'printf "{chance.randrange(100)}: %d\n", $a')
        elif kind == "leave":
            lines += [f"if {condition} == 0", chance.choice(["loop_break", "loop_continue"]), "end"]
        elif kind == "if":
            branches = [random_block(chance, depth + 1, in_loop) for _ in range(2)]
            lines += [f"if {condition}", *branches[0], *(["else", *branches[1]] * chance.randrange(2)), "end"]
        else:
            # No last round meets `loop_continue`, which gdb 13 would then apply to the loop around it as well.
            head = [f"set $n{depth} = 3", f"while $n{depth}-- >= 0", f"if $n{depth} >= 0"]
            lines += [*head, *random_block(chance, depth + 1, True), "end", "end"]
    return lines


def test_random_control_flow_is_gdbs(box, seed):
    chance = random.Random(seed)
    lines = ["set $a = 1", *(each for _ in range(25) for each in random_block(chance, 0, False))]
    ours, theirs = outputs(box, "\n".join(lines))
    assert ours == theirs and ours.count("\n") >= 20

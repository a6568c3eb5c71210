"""The release build is hardened, and so is the init that it carries into each sandbox."""
import json
import re
import subprocess

import pytest

from support import REPOSITORY, need
from support.sanitizers import is_sanitized

PROTECTIONS = {
    "position independent": r"FLAGS_1.*\bPIE\b",
    "read-only relocations": r"GNU_RELRO",
    "bound at start": r"FLAGS.*\b(BIND_)?NOW\b",
    "no executable stack": r"GNU_STACK.* RW +0x",
    "stack protector": r"UND __stack_chk_fail\b",
    "fortified": r"UND __\w+_chk\b",
}


def describe(file):
    return subprocess.run([need("readelf"), "--wide", "--program-headers", "--dynamic", "--dyn-syms", file],
                          check=True, capture_output=True, text=True).stdout


def lacking(file):
    text = describe(file)
    return [name for name, sign in PROTECTIONS.items() if not re.search(sign, text)]


@pytest.fixture
def release(program):
    if is_sanitized(program):
        pytest.skip("this is not a release build")
    return program


def test_the_program_is_hardened(release):
    assert lacking(release) == []


def test_the_sandboxes_init_is_hardened(release, folder):
    image = release.read_bytes()
    starts = [found.start() for found in re.finditer(re.escape(image[:7]), image)]
    assert len(starts) == 2
    (folder / "init").write_bytes(image[starts[1]:])
    assert "seccomp_load" in describe(folder / "init")
    # Only a call that the compiler cannot prove safe leaves a sign of fortifying, so the next test reads the flags.
    assert lacking(folder / "init") in ([], ["fortified"])


def test_every_source_is_compiled_with_the_checks():
    database = REPOSITORY / "build/compile_commands.json"
    if not database.exists():
        pytest.skip("there is no build folder")
    commands = {entry["file"].removeprefix(f"{REPOSITORY}/"): entry["command"]
                for entry in json.loads(database.read_text())}
    commands = {file: command for file, command in commands.items() if re.match("(proxy|policy|certs)/", file)}
    assert "proxy/sandbox/init_main.cpp" in commands
    for file, command in commands.items():
        assert re.findall(r" -[DU]_FORTIFY_SOURCE\S*", command)[-1] == " -D_FORTIFY_SOURCE=2", file
        assert re.findall(r" -O\S*", command)[-1] != " -O0", file  # Without optimising, nothing is fortified.
        assert re.findall(r" -f\S*stack-protector\S*", command)[-1] == " -fstack-protector-strong", file


def test_a_program_that_is_not_hardened_is_noticed(folder):
    source = '#include <cstdio>\nint main(int, char** a) { char b[9]; std::sprintf(b, "%s!", *a); return *b; }'
    subprocess.run([need("g++"), "-xc++", "-", "-o", folder / "soft", "-O2", "-U_FORTIFY_SOURCE",
                    "-fno-stack-protector", "-no-pie", "-Wl,-z,norelro,-z,lazy,-z,execstack"],
                   input=source, text=True, check=True)
    assert lacking(folder / "soft") == list(PROTECTIONS)

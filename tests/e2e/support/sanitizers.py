"""Gathers the reports of a sanitized program, whichever user runs it and whether or not a test waits for its end."""
import functools

import pytest


@functools.cache
def is_sanitized(program):
    """Such a build maps terabytes, and has its own versions of the C library's functions."""
    return b"sanitizer.options" in program.read_bytes()


def direct_reports(program, folder):
    """tests/sanitizer_options.cpp has the program read this file."""
    folder.mkdir()
    folder.chmod(0o1777)
    program.with_name("sanitizer.options").write_text(f"log_path={folder}/report\n")


def fail_on_reports(folder):
    reports = []
    for file in sorted(folder.glob("report.*")):
        reports.append(file.read_text(errors="replace"))
        file.unlink()
    if reports:
        pytest.fail("\n".join(["a sanitizer reported:", *reports]), pytrace=False)

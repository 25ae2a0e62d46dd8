#!/usr/bin/env python3
"""Prints one C++ file with every `cpp` sample of the given pages, each in a namespace of its own.

A sample is a whole program, or definitions, or statements of a task. The names that it takes for granted are that
task's parameters, or in context.hpp. The result runs each whole program.
"""

import argparse
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

INCLUDE = re.compile(r"^#include .*$", re.MULTILINE)
DEFINITION = re.compile(r"^[\w:<>]+ \w+\([^{(]*\) \{", re.MULTILINE)


@dataclass(frozen=True)
class Sample:
    page: Path
    line: int
    code: str

    @property
    def is_program(self) -> bool:
        return "#include" in self.code and "int main()" in self.code

    def in_namespace(self, name: str) -> str:
        code = f'#line {self.line} "{self.page}"\n{INCLUDE.sub("", self.code)}'
        if not DEFINITION.search(self.code):
            head = "colane::task<void> statements(colane::team world, colane::team workers, std::string path)"
            code = f"{head} {{\n{code}co_return;\n}}\n"
        # A whole program may take nothing for granted.
        scope = name if self.is_program else f"context::{name}"
        return f"namespace {scope} {{\n{code}}}\n"


def samples_of(page: Path) -> Iterator[Sample]:
    text = page.read_text()
    for found in re.finditer(r"^```(?:cpp|c\+\+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        yield Sample(page, text.count("\n", 0, found.start(1)) + 1, found[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mpi", action="store_true", help="take the samples that call MPI, instead of the others")
    parser.add_argument("pages", nargs="+", type=Path)
    asked = parser.parse_args()
    samples = [each for page in asked.pages for each in samples_of(page) if ("MPI_" in each.code) == asked.mpi]
    if not samples:
        parser.error("the pages have no such samples")

    includes = {line for sample in samples for line in INCLUDE.findall(sample.code)}
    print(*sorted(includes), "#include <mpi.h>" if asked.mpi else "", '#include "tests/docs/context.hpp"', sep="\n")
    for number, sample in enumerate(samples):
        print(sample.in_namespace(f"sample_{number}"))
    print("int main() {\n  int failed = 0;")
    for number, sample in enumerate(samples):
        if sample.is_program:
            print(f'  failed += context::fails("{sample.page}:{sample.line}", sample_{number}::main);')
    print("  return failed;\n}")


if __name__ == "__main__":
    main()

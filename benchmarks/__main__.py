"""Run cellsvm and its peers in turn, and print Markdown tables."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from benchmarks.data import find_sets
from benchmarks.measure import Bench
from benchmarks.runner import Runner, cpu_model, read_rows
from benchmarks.suites import RESERVED, suites


def main() -> int:
    parser = _parser()
    arguments = parser.parse_args()
    sets = _choose_sets(parser, arguments)
    earlier = read_rows(arguments.reuse) if arguments.reuse else []
    limit = ", with AVX2 only" if arguments.avx2 else ""
    print(f"{cpu_model()}{limit}, one thread unless a contender's name says more.")
    with Bench(arguments.avx2) as bench:
        runner = Runner(bench, arguments.folder, arguments.only, arguments.max_rows, arguments.json, earlier)
        all_suites = suites(sets)
        for name in arguments.suite or all_suites:
            if cases := [case for case in all_suites[name] if case.set in sets]:
                runner.run_suite(name, cases)
    for failure in runner.failures:
        print(f"\nFAILED: {failure}")
    return int(bool(runner.failures))


def _parser() -> ArgumentParser:
    every = suites(["any"])
    names = sorted({each.name for cases in every.values() for case in cases for each in case.contenders})
    parser = ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add, several = parser.add_argument, {"nargs": "+", "action": "extend", "metavar": "NAME"}
    add("folder", type=Path, help="holds NAME.train.csv.gz with NAME.test.csv.gz, or NAME.csv")
    add("--suite", **several, choices=list(every), help="default: all of %(choices)s")
    add("--sets", **several, help="default: all in the folder")
    add("--only", **several, choices=names, help="run only these of %(choices)s")
    add("--reserved", action="store_true", help="include the sets that were kept out of development")
    add("--max-rows", type=int, metavar="N", help="train on at most N rows of any set")
    add("--avx2", action="store_true", help="leave AVX-512 unused")
    add("--json", type=Path, metavar="FILE", help="append each result as a line of JSON")
    add("--reuse", type=Path, metavar="FILE", help="take the peers' results from an earlier --json file")
    return parser


def _choose_sets(parser: ArgumentParser, arguments: Namespace) -> list[str]:
    found = [name for name in find_sets(arguments.folder) if arguments.reserved or name not in RESERVED]
    if not found:
        parser.error(f"{arguments.folder} holds no NAME.train.csv.gz or NAME.csv.")
    if missing := [name for name in arguments.sets or [] if name not in found]:
        parser.error(
            f"{', '.join(missing)}: not in {arguments.folder}, or reserved and in need of --reserved."
        )
    return arguments.sets or found


if __name__ == "__main__":
    sys.exit(main())

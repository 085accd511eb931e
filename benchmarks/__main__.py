"""Run benchmark suites and write their tables and plots into the docs."""

import argparse
import ast
import importlib
import sys
import time
import traceback
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.bench import ROOT, Bench, BenchmarkError

SUITES = Path(__file__).parent / "suites"


def find_suites() -> dict[str, str]:
    """Each suite's name and summary, read from its source so that nothing is imported."""
    summaries = {}
    for path in sorted(SUITES.glob("[!_]*.py")):
        docstring = ast.get_docstring(ast.parse(path.read_text(encoding="utf-8"))) or ""
        summaries[path.stem] = docstring.partition("\n")[0]
    return summaries


def parse(arguments: list[str] | None) -> argparse.Namespace:
    suites = find_suites()
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="suites:\n" + "\n".join(f"  {name:19}{text}" for name, text in suites.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help="all of them by default")
    parser.add_argument("--data", help="the folder of data sets; see docs/benchmarks.md")
    parser.add_argument("--docs", type=Path, default=ROOT / "docs", help="the pages to rewrite")
    parser.add_argument(
        "--cache",
        type=Path,
        default=ROOT / ".cache" / "benchmarks",
        help="where the peers' accuracies and environment are kept; delete it to measure again",
    )
    parser.add_argument("--dry-run", action="store_true", help="print the tables, change no page")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.suites if name not in suites]:
        parser.error(f"no suite is called {', '.join(unknown)}; choose from {', '.join(suites)}")
    options.suites = options.suites or list(suites)
    options.data = Path(options.data) if options.data else None
    if options.data and not options.data.is_dir():
        parser.error(f"--data {options.data} is not a folder")
    return options


def run_suite(bench: Bench) -> bool:
    """Run one suite on one thread. A failure is reported and leaves the other suites to run."""
    bench.log(f"== {bench.suite}")
    started = time.perf_counter()
    try:
        suite = importlib.import_module(f"benchmarks.suites.{bench.suite}")
        with threadpool_limits(1):
            suite.run(bench)
    except BenchmarkError as error:
        bench.log(f"error: {error}")
        return False
    except Exception:
        traceback.print_exc()
        return False
    bench.log(f"== {bench.suite} took {time.perf_counter() - started:.0f} s")
    return True


def main(arguments: list[str] | None = None) -> int:
    options = parse(arguments)
    docs = None if options.dry_run else options.docs
    benches = [Bench(name, options.data, docs, options.cache) for name in options.suites]
    failed = [bench.suite for bench in benches if not run_suite(bench)]
    if failed:
        print(f"failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())

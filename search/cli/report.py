"""`cgray report`: one page about a run."""

import argparse
import warnings
from collections.abc import Sequence

from cgray.base.errors import UsageError
from cgray.base.places import Place, place, write_to


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="cgray report", description="Write one self-contained HTML page about a run."
    )
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a run folder, finished or not")
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="the default is report.html in the run"
    )
    parser.add_argument("--skip-damaged", action="store_true", help="ignore unreadable shards")
    parser.add_argument(
        "--no-replay", action="store_true", help="leave out pass contributions, which run LLVM"
    )
    options = parser.parse_args(argv)
    if not options.output and len(options.runs) > 1:
        raise UsageError("A report on several runs needs a name: add -o FILE.html.")
    output = page_place(options.output, options.runs[0])
    write_page(
        options.runs, output, replay=not options.no_replay, skip_damaged=options.skip_damaged
    )
    print(output)
    return 0


def page_place(given: str | None, run: str) -> Place:
    output = place(given) if given else place(run) / "report.html"
    if output.suffix.lower() not in (".html", ".htm"):
        # The suffix also keeps a mistyped -o from overwriting a source file or the results.
        raise UsageError(f"The report is a page, so its name must end in .html, unlike {output}.")
    return output


def write_page(
    runs: Sequence[str | Place],
    output: Place,
    *,
    replay: bool,
    skip_damaged: bool,
    refresh: int = 0,
) -> None:
    from search.results import ResultsWarning, load
    from search.results.report import page

    # The page itself shows these warnings.
    with warnings.catch_warnings(action="ignore", category=ResultsWarning):
        text = page(load(runs, skip_damaged=skip_damaged), replay=replay, refresh=refresh)
    try:
        write_to(output, text.encode(errors="replace"))
    except OSError as error:
        raise UsageError(f"Can't write {output}: {error.strerror}. Choose with -o.") from None

"""`cgray report`: one page about a run."""

import argparse
import warnings
from pathlib import Path

from cgray.base.errors import UsageError


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="cgray report", description="Write one self-contained HTML page about a run."
    )
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a run folder, finished or not")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="the default is report.html in the run"
    )
    parser.add_argument("--skip-damaged", action="store_true", help="ignore unreadable shards")
    parser.add_argument(
        "--no-replay", action="store_true", help="leave out pass contributions, which run LLVM"
    )
    options = parser.parse_args(argv)
    if not options.output and len(options.runs) > 1:
        raise UsageError("A report on several runs needs a name: add -o FILE.html.")
    output = (options.output or Path(options.runs[0], "report.html")).expanduser()
    if output.suffix.lower() not in (".html", ".htm"):
        # The suffix also keeps a mistyped -o from overwriting a source file or the results.
        raise UsageError(f"The report is a page, so its name must end in .html, unlike {output}.")

    from cgray.base.files import write_whole
    from search.results import ResultsWarning, load
    from search.results.report import page

    # The page itself shows these warnings.
    with warnings.catch_warnings(action="ignore", category=ResultsWarning):
        run = load(options.runs, skip_damaged=options.skip_damaged)
        text = page(run, replay=not options.no_replay)
    try:
        write_whole(output, text.encode(errors="replace"))
    except OSError as error:
        raise UsageError(f"Can't write {output}: {error.strerror}. Choose with -o.") from None
    print(output)
    return 0

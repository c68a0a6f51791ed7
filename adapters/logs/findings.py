"""What reading has to tell the user: notes, problems, bad lines, and how far it has come."""

import contextlib
import logging
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

logger = logging.getLogger("streamlwr")
SKIPPED = "--skip says"
BACKWARDS = "backwards"  # The subject of a problem


class BadCell(ValueError):
    def __init__(self, row: int, cause: str, column: str = "") -> None:
        super().__init__(cause)
        self.row, self.column = row, column

    @classmethod
    def at_first(cls, is_bad: pa.Array, cells: pa.Array, cause: str) -> None:
        """Raise for the first cell that is bad, if any is."""
        if is_bad.true_count:
            row = pc.index(is_bad, True).as_py()
            raise cls(row, f"{cells[row].as_py()!r:.80} {cause}")

    @classmethod
    def at_first_lost(cls, cells: pa.Array, values: pa.Array, cause: str) -> None:
        """The same, for a cell that gave no value."""
        if values.null_count > cells.null_count:
            cls.at_first(pc.and_not(values.is_null(), cells.is_null()), cells, cause)


class Ambiguous(BadCell):
    """A sound value that has two readings."""


class Lasting(BadCell):
    """A value that shows that every line of a feed will be bad."""


@contextlib.contextmanager
def naming(column: str) -> Iterator[None]:
    """A bad cell that is found meanwhile is in this column."""
    try:
        yield
    except BadCell as bad:
        bad.column = column
        raise


class Findings:
    def __init__(self, is_live: bool = False, is_quiet: bool = False) -> None:
        self.is_live, self._is_quiet = is_live, is_quiet
        self.problems: list[str] = []  # For the summary
        self.passed_over = 0  # Bad lines of a live feed
        self.share_done = 0.0  # Of the file that is being read
        self._noted: set[str] = set()
        self._left_out: dict[str, tuple[str, int]] = {}  # By subject: the first row, and how many
        self._places: dict[str, int] = {}  # Of the problems that are kept up to date

    def note(self, subject: str, message: str) -> None:
        """Said once for each subject, however many files and batches bring it up."""
        if subject not in self._noted and not self._is_quiet:
            self._noted.add(subject)
            logger.info("%s.", message)

    def bad_line(self, where: str, cause: str) -> None:
        """A file can be mended and read again. A live feed has to go on."""
        if not self.is_live:
            raise ValueError(f"{where}: {cause}") from None
        if not self._is_quiet:
            logger.warning("Passed over %s: %s.", where, cause)
        self.passed_over += 1
        count = "1 bad line was" if self.passed_over == 1 else f"{self.passed_over} bad lines were"
        self.update("", f"{count} passed over; the last was {where}: {cause}")

    def no_reading(self, file: str, line: int, text: str) -> None:
        if self.is_live:
            return self.bad_line(f"{file}, line {line}", f"{text!r:.80} is no reading")
        self.left_out(file, "no reading", f"line {line}, {text!r:.80}")

    def rows_left_out(self, file: str, what: str, rows: pa.Table | pa.RecordBatch) -> None:
        for cells in zip(*rows.columns):
            shown = ",".join(str(cell) for cell in cells if cell.is_valid)
            self.left_out(file, what, f"{shown!r:.80}")

    def left_out(self, file: str, what: str, row: str) -> None:
        subject = f"left out of {file} as {what}"
        first, count = self._left_out.get(subject, (row, 0))
        self._left_out[subject] = first, count + 1
        self.update(subject, f"{subject}: {first}{f' and {count} more' * (count > 0)}")

    def cut_short(self, file: str) -> None:
        self.problems.append(f"the last line of {file} is cut short, and was left out")

    def problems_but(self, subject: str) -> list[str]:
        return [text for at, text in enumerate(self.problems) if at != self._places.get(subject)]

    def update(self, subject: str, problem: str) -> None:
        """A problem that takes the place of the last on its subject."""
        at = self._places.setdefault(subject, len(self.problems))
        self.problems[at : at + 1] = [problem]

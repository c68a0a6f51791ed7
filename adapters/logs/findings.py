"""What reading has to tell the user: notes, problems, and lines that cannot be used."""

import logging

logger = logging.getLogger("streamlwr")


class BadCell(ValueError):
    def __init__(self, column: str, row: int, cause: str) -> None:
        super().__init__(cause)
        self.column, self.row = column, row


class Ambiguous(BadCell):
    """A sound value that has two readings."""


class Findings:
    def __init__(self, is_live: bool = False, is_quiet: bool = False) -> None:
        self.is_live, self._is_quiet = is_live, is_quiet
        self.problems: list[str] = []  # For the summary
        self.passed_over = 0  # Bad lines of a live feed
        self._noted: set[str] = set()
        self._count_at = 0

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
        if not self.passed_over:
            self._count_at = len(self.problems)
            self.problems.append("")
        self.passed_over += 1
        count = "1 bad line was" if self.passed_over == 1 else f"{self.passed_over} bad lines were"
        self.problems[self._count_at] = f"{count} passed over; the last was {where}: {cause}"

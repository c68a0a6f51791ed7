"""River's interval, which also unpacks. Importing `river.conf` is slow, so this waits for a use."""

from collections.abc import Iterator

from river import conf


class Interval(conf.Interval):
    """
    >>> low, high = Interval(1.0, 3.0)
    >>> high, Interval(low, high) == conf.Interval(1.0, 3.0)
    (3.0, True)
    """

    def __iter__(self) -> Iterator[float]:
        return iter((self.lower, self.upper))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, conf.Interval):
            return NotImplemented
        return (self.lower, self.upper) == (other.lower, other.upper)

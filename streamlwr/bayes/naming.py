"""Telling the user of names in a prior's dicts that match no coefficient."""

import functools
import re
import warnings
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence

SHORTEST = 3  # Shorter names, such as "a" and "b", all differ by a letter.


def warn_of_strangers(named: Mapping[Hashable, float], names: Sequence[Hashable]) -> None:
    """A name may be that of a feature still to come, so only a near miss is doubted."""
    for stranger in named.keys() - names:
        others = (name for name in names if name not in named)
        if meant := next((name for name in others if _is_slip(str(stranger), str(name))), None):
            warnings.warn(
                f"the prior names {stranger!r}, which has no effect while the model has no such "
                f"coefficient. Did you mean {meant!r}?",
                stacklevel=1,  # The user's own call is at no fixed depth.
            )


@functools.lru_cache(4096)
def _is_slip(given: str, name: str) -> bool:
    """Whether they differ only in case, separators, the order of the letters, and one letter."""
    if given == name.partition("=")[0]:  # A feature of categories has a coefficient for each.
        return True
    if re.findall(r"\d+", given) != re.findall(r"\d+", name):  # Numbered sensors are all alike.
        return False
    ours, theirs = (Counter(re.sub(r"[\s_-]", "", text.casefold())) for text in (given, name))
    is_sibling = given.partition("=")[0] == name.partition("=")[0]  # As "east" is of "west"
    if is_sibling or "*" in given + name or min(ours.total(), theirs.total()) < SHORTEST:
        return ours == theirs
    return max((ours - theirs).total(), (theirs - ours).total()) <= 1

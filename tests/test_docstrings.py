"""All that users can reach has its arguments, result and an example, which test_docs.py runs."""

import functools
import inspect
import re

import streamlwr
from streamlwr import adapters, plot, priors

PROPERTIES = property, functools.cached_property
# Its fields are the flags of the same names, which the manual describes.
UNCHECKED = {"TextOptions"}


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("streamlwr")


def members_of(kind):
    """Its public methods and properties, leaving out those that it has from another library."""
    for name in dir(kind):
        member = inspect.getattr_static(kind, name)
        if isinstance(member, PROPERTIES):
            inner = member.fget if isinstance(member, property) else member.func
        else:
            inner = getattr(member, "__func__", member)
        if inspect.isfunction(inner) and is_ours(inner) and (name[0] != "_" or name == "__call__"):
            yield name, member if isinstance(member, PROPERTIES) else inner


def public():
    """By name: what is exported, its members, and the kinds of object that those return."""
    waiting = [getattr(m, name) for m in (streamlwr, priors, adapters) for name in m.__all__]
    drawn = inspect.getmembers(plot, inspect.isfunction)
    waiting += [f for name, f in drawn if f.__module__ == plot.__name__ and name[0] != "_"]
    found = {}
    while waiting:
        thing = waiting.pop()
        if thing.__name__ in found or thing.__name__ in UNCHECKED:
            continue
        found[thing.__name__] = thing, inspect.getdoc(thing)
        for name, member in members_of(thing) if inspect.isclass(thing) else ():
            # An override may leave it to the method that it overrides.
            docs = (vars(base)[name].__doc__ for base in thing.__mro__ if name in vars(base))
            found[f"{thing.__name__}.{name}"] = member, next(filter(None, docs), None)
            result = getattr(member, "__annotations__", {}).get("return")
            if (
                inspect.isclass(result)
                and is_ours(result)
                and name not in ("conjugate", "contents")
            ):
                waiting.append(result)
    return found


def shortfalls(thing, doc):
    if not doc:
        return ["a docstring"]
    if isinstance(thing, PROPERTIES):
        return []
    prose, signature = doc.partition(">>>")[0], inspect.signature(thing)
    # An argument counts if it is in backticks, or heads an entry in a list of parameters.
    quoted = re.findall(r"`[^`]+`", prose) + re.findall(r"(?m)^\w+(?:, \w+)*$", prose)
    named = set(re.findall(r"\w+", " ".join(quoted))) | {"self", "cls", "args", "kwargs"}
    lacking = [name for name in signature.parameters if name not in named and name[0] != "_"]
    if isinstance(thing, type(streamlwr.Action)):
        lacking = [member.name for member in thing if member.name not in prose]
    has_result = inspect.isfunction(thing) and signature.return_annotation is not None
    if has_result and not re.search("Returns|Yields", prose):
        lacking.append("its result")
    return lacking + ["an example"] * (">>>" not in doc)


def test_everything_public_is_documented():
    found = public()
    assert {"Draws", "BasisPosterior.sample", "StudentT.cdf", "slice", "Fleet.load"} < set(found)
    lacking = {name: shortfalls(*each) for name, each in found.items()}
    assert {name: what for name, what in lacking.items() if what} == {}


def test_the_check_sees_what_is_lacking():
    def scale(x, factor) -> float:
        """Scales `x` by a factor."""

    assert shortfalls(scale, scale.__doc__) == ["factor", "its result", "an example"]

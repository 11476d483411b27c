"""What a column of batch data holds, and for which component, going by its name."""

import re
import unicodedata
from typing import NamedTuple

_WORDS = {
    "loading": {"loading", "loadings", "uptake", "adsorbed", "adsorption", "bound"},
    "concentration": {"conc", "concentration", "concentrations", "pressure"},
}
_LETTERS = {
    "q": "loading",
    "c": "concentration",
    "cp": "concentration",
    "p": "concentration",
    "x": "fraction",
    "y": "fraction",
}
_SPREAD = {"std", "sd", "stdev", "stddev", "sigma", "err", "error", "se", "sem", "uncertainty", "deviation"}
_INITIAL = {"initial", "init", "start", "starting", "feed", "before"}
_FILLER = {"eq", "equil", "equilibrium", "final", "free", "liquid", "supernatant", "after", "of", "the", "in"}
_FILLER |= {"mean", "avg", "average", "standard", "amount", "protein", "partial", "phase"}
_RESIN = {"resin", "adsorbent", "sorbent", "solid", "solids", "gel", "bed", "beads", "media", "medium", "ads"}
_LIQUID = {"liquid", "liq", "l", "solution", "sol", "sample", "buffer", "of"}
_VOLUME = {"v", "vol", "volume"}


class Role(NamedTuple):
    """A kind of column, and the rest of its name, which tells components and states apart.

    The kinds are concentration, initial, fraction, loading, std, volume, resin, and "" for anything else.
    """

    kind: str
    tag: tuple[str, ...] = ()


def words(name: str) -> list[str]:
    """The words and numbers in a name, in lower case: "MethaneLoading_2" has three."""
    text = unicodedata.normalize("NFKC", name).casefold()
    text = re.sub(r"(loadings?|uptake|concentrations?|pressure|volume)", r" \1 ", text)
    return re.findall(r"[^\W\d_]+|\d+", text)


def role_of(name: str, *, raw: bool = False) -> Role:
    """The role of the column `name`. In `raw` data, c0 and ci are initial concentrations, and cf a final one."""
    parts = words(name)
    if parts and (joined := re.fullmatch(r"([cq])(eq|init|[a-z])", parts[0])) and parts[0] not in ("cp", "cv"):
        parts[:1] = joined.groups()
    spread = bool(_SPREAD & set(parts))
    parts = [part for part in parts if part not in _SPREAD]
    kind = next((kind for kind, names in _WORDS.items() if names & set(parts)), "")
    if parts and parts[0] in _LETTERS and (not kind or len(parts[0]) == 1):
        kind = _LETTERS[parts.pop(0)]
    if not kind:
        return Role("std") if spread and set(parts) <= _FILLER else Role("" if spread else _amount(set(parts)))
    tag = [part for part in parts if not any(part in names for names in (_FILLER, *_WORDS.values()))]
    if spread:
        return Role("std" if kind == "loading" else "", tuple(tag))
    if kind == "concentration":
        initial = _INITIAL | ({"0", "o", "i"} if raw else set())
        if initial & set(tag):
            kind = "initial"
        tag = [part for part in tag if part not in initial | ({"e", "f"} if raw else set())]
    return Role(kind if tag or kind != "fraction" else "", tuple(tag))


def _amount(parts: set[str]) -> str:
    size = _VOLUME | {"m", "mass", "weight", "w", "amount", "of", "dry", "wet"}
    if parts & _RESIN and parts <= _RESIN | size:
        return "resin"
    if parts in ({"m"}, {"mass"}, {"weight"}, {"vr"}, {"v", "r"}):
        return "resin"
    return "volume" if parts == {"vl"} or (parts & (_VOLUME | {"liquid"}) and parts <= _VOLUME | _LIQUID) else ""


def condition_step(name: str) -> float | None:
    """For a column named like a condition, the spread above which it is more than scatter about one level."""
    parts = set(words(name))
    for names, step in (
        ({"temperature", "temp"}, 2.0),
        ({"ph"}, 0.2),
        ({"salt", "nacl", "kcl", "ionic", "modifier"}, 0.0),
    ):
        if parts & names:
            return step
    return 2.0 if name == "T" else None

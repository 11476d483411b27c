"""What a column's name says about its contents: the kind of quantity, and which component it is for.

Names are only half of the evidence. `relations` supplies the other half, from the numbers.
"""

import re
import unicodedata
from typing import Literal, NamedTuple

RoleKind = Literal["concentration", "initial", "fraction", "loading", "std", "volume", "resin", "other", ""]

_WORDS: dict[RoleKind, set[str]] = {
    "loading": {"loading", "loadings", "uptake", "adsorbed", "adsorption", "bound"},
    "concentration": {"conc", "concentration", "concentrations", "pressure"},
}
_SYMBOLS: dict[str, RoleKind] = {
    "q": "loading",
    "c": "concentration",
    "cp": "concentration",
    "p": "concentration",
    "x": "fraction",
    "y": "fraction",
}
SPREAD_WORDS = {"std", "sd", "stdev", "stddev", "sigma", "err", "error", "se", "sem", "uncertainty", "deviation"}
SPREAD_WORDS |= {"dev"}
MEAN_WORDS = {"mean", "avg", "average"}
REPLICATE_WORDS = {"rep", "repl", "replicate", "repeat", "run", "trial"}
_INITIAL = {"initial", "init", "start", "starting", "feed", "before"}
_FILLER = {"eq", "equil", "equilibrium", "final", "free", "liquid", "supernatant", "after", "ads", "of", "the", "in"}
_FILLER |= MEAN_WORDS | {"standard", "amount", "protein", "partial", "phase"}
_RESIN = {"resin", "adsorbent", "sorbent", "solid", "solids", "gel", "bed", "beads", "media", "medium", "ads"}
_LIQUID = {"liquid", "liq", "l", "solution", "sol", "sample", "buffer", "of"}
_VOLUME = {"v", "vol", "volume"}

_FUNCTION = re.compile(r"(?<![^\W_])(ln|lg|log|sqrt|inv|inverse|reciprocal)(?![^\W\d_])|^(ln|log)[cpq]e?$|√", re.I)
_OPERATOR = re.compile(
    r"""^1\ ?/
      | /\ ?\(?([cpqxy](eq?|[0otm]|max|_\w+)?\b|conc|loading|pressure)   # a quotient of quantities, unlike "c/ppm"
      | [\w)]\ ?[*×^]\ ?[\w(] | [cpq]e?[²³]
      | ^c_?\w?\ ?-\ ?c_?\w?$
    """,
    re.IGNORECASE | re.VERBOSE,
)
_RELATIVE_PRESSURE = re.compile(r"pe? ?/ ?p_?([0o°]|s|sat)", re.IGNORECASE)
_IDENTIFIER = re.compile(
    r"(run|sample|exp(eriment)?|row|shot|trial|well|tube|point)?[ _]*(id|no\.?|nr\.?|number|index|#)?"
    r"|date|unnamed: \d+",
    re.IGNORECASE,
)

# Named conditions, and how far their values may scatter about one level: a thermostat's swing, a pH meter's drift.
_CONDITIONS = (
    ({"temperature", "temp"}, 2.0),
    ({"ph"}, 0.2),
    ({"salt", "nacl", "kcl", "ionic", "modifier"}, 0.0),
)


class Role(NamedTuple):
    """A kind of column, and the rest of its name (`tag`), which tells components and bound states apart.

    The kind is "" where the name says nothing. It is "other" where the name rules out every part in an isotherm, as
    "Ce/qe", "time" and "Run No." do.
    """

    kind: RoleKind
    tag: tuple[str, ...] = ()


def words(name: str) -> list[str]:
    """The words and numbers in a name, in lower case: "MethaneLoading_2" has three."""
    text = unicodedata.normalize("NFKC", name).casefold()
    text = re.sub(r"(loadings?|uptake|concentrations?|pressure|volume)", r" \1 ", text)
    return re.findall(r"[^\W\d_]+|\d+", text)


def role_of(name: str) -> Role:
    """The role that the column `name` claims in a table of batch data."""
    if _RELATIVE_PRESSURE.fullmatch(name):
        return Role("concentration")
    if is_formula(name) or is_identifier(name):
        return Role("other")
    parts = _with_symbol_apart(words(name))
    is_spread = bool(SPREAD_WORDS & set(parts))
    parts = [part for part in parts if part not in SPREAD_WORDS]
    named: list[RoleKind] = [kind for kind, names in _WORDS.items() if names & set(parts)]
    kind = named[0] if named else ""
    if parts and parts[0] in _SYMBOLS and (not kind or len(parts[0]) == 1):
        kind = _SYMBOLS[parts.pop(0)]
        if parts[:1] == ["e"]:  # as in Ce and qe
            del parts[0]
    tag = tuple(part for part in parts if not any(part in names for names in (_FILLER, *_WORDS.values())))
    if is_spread:
        return Role("std", tag) if kind == "loading" or not kind else Role("other")
    if is_pressure(name) and {"sat", "saturation"} & set(tag):
        return Role("other")
    if kind == "concentration" and _INITIAL & set(tag):
        return Role("initial", tuple(part for part in tag if part not in _INITIAL))
    if kind and (tag or kind != "fraction"):
        return Role(kind, tag)
    return Role(_kind_of_remainder(name))


def _with_symbol_apart(parts: list[str]) -> list[str]:
    """Words with the symbol split from a first word such as "cA", "Ce" or "qeq"."""
    joined = re.fullmatch(r"([cq])(eq|init|[a-z])|(p)(eq?|o|sat)", parts[0]) if parts else None
    if joined is None or parts[0] in ("cp", "cv"):
        return parts
    return [*filter(None, joined.groups()), *parts[1:]]


def _kind_of_remainder(name: str) -> RoleKind:
    """The kind of a column that is no concentration or loading by its name."""
    parts = set(words(name))
    size = _VOLUME | {"m", "mass", "weight", "w", "amount", "of", "dry", "wet"}
    if (parts & _RESIN and parts <= _RESIN | size) or parts in ({"m"}, {"mass"}, {"weight"}, {"vr"}, {"v", "r"}):
        return "resin"
    if parts & _INITIAL and parts <= _INITIAL | _FILLER:
        return "initial"
    if parts == {"vl"} or (parts & (_VOLUME | {"liquid"}) and parts <= _VOLUME | _LIQUID):
        return "volume"
    return "other" if "time" in parts or parts == {"t"} or allowed_scatter(name) is not None else ""


def is_formula(name: str) -> bool:
    """Whether a name is an expression, such as "Ce/qe", "1/T" or "ln Ce"."""
    return bool(_FUNCTION.search(name) or _OPERATOR.search(name))


def is_identifier(name: str) -> bool:
    """Whether a name is one for a column that numbers or names the rows, such as "Run No." or "id"."""
    return _IDENTIFIER.fullmatch(name) is not None


def is_pressure(name: str) -> bool:
    """Whether a concentration's name makes it the pressure of a gas."""
    parts = _with_symbol_apart(words(name))
    return "pressure" in parts or parts[:1] == ["p"]


def is_desorption(text: str) -> bool:
    """Whether a name or a cell has a word for desorption."""
    return any(word == "des" or word.startswith(("desorp", "desorb")) for word in words(text))


def allowed_scatter(name: str) -> float | None:
    """For a column named like a condition, the spread above which its values are more than one level."""
    parts = {"temperature"} if name == "T" else set(words(name))
    return next((scatter for names, scatter in _CONDITIONS if parts & names), None)


def names_a_level(tag: tuple[str, ...]) -> bool:
    """Whether the rest of a name is a level of a condition, as in c_pH5 and q_298K, and no component."""
    text = " ".join(tag)
    has_number = any(word.isdecimal() for word in tag)
    return has_number and (allowed_scatter(text) is not None or bool(re.search(r"\d (c|k|m?m)$", text)))


def is_bare_spread(name: str) -> bool:
    """Whether a name, such as "SD" or "standard error", is that of a spread and does not say of what."""
    parts = set(words(name))
    return bool(parts & SPREAD_WORDS) and all(part in SPREAD_WORDS | _FILLER or part.isdecimal() for part in parts)

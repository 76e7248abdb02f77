"""The values of `format` that are checked, and their languages. Any other is an annotation."""

from functools import cache

import jsonschema_rs

from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.patterns import whole_match

_HEX = "[0-9a-fA-F]"

# The year 0000 is left out: RFC 3339 has it, and most clients cannot read it.
_YEAR = r"(?:[1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])"
_FOURTH = "(?:0[48]|[2468][048]|[13579][26])"
_DAY = (
    r"(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])"
    r"|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
)
_DATE = rf"(?:{_YEAR}-{_DAY}|(?:\d\d{_FOURTH}|{_FOURTH}00)-02-29)"
_CLOCK = r"(?:[01]\d|2[0-3]):[0-5]\d"
_TIME = rf"(?:{_CLOCK}:[0-5]\d(?:\.\d{{1,12}})?(?:[zZ]|[+-]{_CLOCK})|23:59:60Z)"
_DURATION = r"P(?:(?:#D|#M(?:#D)?|#Y(?:#M(?:#D)?)?)(?:@)?|@|#W)".replace(
    "@", "T(?:#H(?:#M(?:#S)?)?|#M(?:#S)?|#S)"
).replace("#", r"\d{1,9}")

_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_IPV4 = rf"{_OCTET}(?:\.{_OCTET}){{3}}"

# Names and addresses have limits on their whole length, and intersecting with those makes masks
# far too slow. So their parts are bounded instead, which leaves out a few very long valid ones.
_HOSTNAME = r"(?:@{0,30}(?:\.@{0,30}){0,3}|@{0,13}(?:\.@{0,13}){4,8})".replace(
    "@", "[a-zA-Z0-9](?:-?[a-zA-Z0-9])"
)
_LOCAL_PART = r"(?:@(?:\.?@){0,31}|@{33,64})".replace("@", "[a-zA-Z0-9!#$%&'*+/=?^_`{|}~-]")
_LOOSE_HOSTNAME = r"[a-zA-Z0-9.\-\u0080-\U0010ffff]+"

_POINTER = "(?:/(?:[^~]|~[01])*)?"
_VARIABLE = rf"(?:\w|%{_HEX}{{2}})+(?:\.\w+)*(?::[1-9]\d{{0,3}}|\*)?"


def _ipv6() -> str:
    group = f"{_HEX}{{1,4}}"
    last_two = f"(?:{group}:{group}|{_IPV4})"
    forms = [f"(?:{group}:){{6}}{last_two}"]
    for after in range(8):
        head = f"(?:(?:{group}:){{0,{6 - after}}}{group})?" if after < 7 else ""
        tail = f"(?:{group}:){{{after - 2}}}{last_two}" if after >= 2 else group * after
        forms.append(f"{head}::{tail}")
    return f"(?:{'|'.join(forms)})"


def _uri(*, relative: bool, more: str = "") -> str:
    """Follow RFC 3986, appendix A. An IRI adds `more` to the unreserved characters."""

    def unit(extra: str) -> str:
        return rf"(?:[\w.~!$&'()*+,;={extra}{more}-]|%{_HEX}{{2}})"

    path = f"{unit(':@/')}*"
    authority = rf"//(?:{unit(':')}*@)?(?:\[{_ipv6()}\]|{unit('')}*)(?::\d{{0,5}})?(?:/{path})?"
    scheme = "[a-zA-Z][a-zA-Z0-9+.-]*:"
    start = f"{scheme}(?:{authority}|/?(?:{unit(':@')}{path})?)"
    if relative:
        start += f"|{authority}|/(?:{unit(':@')}{path})?|(?:{unit('@')}+(?:/{path})?)?"
    return rf"(?:{start})(?:\?{unit(':@/?')}*)?(?:#{unit(':@/?')}*)?"


_IRI_CHARACTERS = r"\u00a0-\ud7ff\uf900-\ufdcf\ufdf0-\uffef\U00010000-\U0001fffd"

_EXACT = {
    "date": _DATE,
    "time": _TIME,
    "date-time": f"{_DATE}[tT]{_TIME}",
    "duration": _DURATION,
    "uuid": f"{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}",
    "ipv4": _IPV4,
    "ipv6": _ipv6(),
    "hostname": _HOSTNAME,
    "email": f"{_LOCAL_PART}@{_HOSTNAME}",
    "uri": _uri(relative=False),
    "uri-reference": _uri(relative=True),
    "iri": _uri(relative=False, more=_IRI_CHARACTERS),
    "iri-reference": _uri(relative=True, more=_IRI_CHARACTERS),
    "uri-template": (
        rf"(?:[!#$&(-;=?-\[\]_a-z~]|%{_HEX}{{2}}|\{{[+#./;?&]?{_VARIABLE}(?:,{_VARIABLE})*\}})*"
    ),
    "json-pointer": _POINTER,
    "relative-json-pointer": rf"(?:0|[1-9]\d{{0,8}})(?:#|{_POINTER})",
}
_LOOSE = {
    "idn-hostname": _LOOSE_HOSTNAME,
    "idn-email": rf"[^\s@]+@{_LOOSE_HOSTNAME}",
    "regex": "(?s).*",
}

CHECKED = frozenset(_EXACT | _LOOSE)


def is_exact(name: str) -> bool:
    """Tell whether every string in the format's language is valid."""
    return name in _EXACT


def language(name: str) -> rx.Regular:
    return whole_match(_EXACT.get(name) or _LOOSE[name]).expression


def admits(name: str, text: str) -> bool:
    return _validator(name).is_valid(text)


@cache
def _validator(name: str) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for({"format": name}, validate_formats=True)

"""Whether follow-up ended in the event, from a column as people write it."""

from __future__ import annotations

import re
from collections.abc import Collection

from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.spelling import WHOLE_NUMBER, flag, name_key

# A pattern must fit a whole cell, in lower case and without spaces or punctuation.
_ENDPOINT = (
    r"(event|death|relapsed?|recurr(ed|ence)|progress(ed|ion)|recurredprogressed|metastasis|fail(ed|ure))"
)
_HAD_IT = re.compile(
    rf"{_ENDPOINT}|dead|deceased|died|expired|dod|(dead|died)(of|with)(disease|cancer|tumou?r)"
)
_CENSORED = re.compile(
    rf"alive|living|survived|censor(ed)?|ned|lost(tofollowup)?|ltfu|remission|(no|not|non)({_ENDPOINT}|dead)"
    rf"|({_ENDPOINT}|disease|tumou?r)free"
)
_CODED = re.compile(r"([01])\s*[:=]\s*(\S.*)")  # cBioPortal's 1:DECEASED
_LETTERS = {"y": 1, "t": 1, "n": 0, "f": 0}

# These are searched for in a column's name.
_OPPOSITE_NAME = re.compile(r"censor|cnsr|alive|living|survived|survivor")
_EVENT_NAME = re.compile(r"dead|died|deceased")
_UNCLEAR_NAME = re.compile(r"cens(?!or)|(un|no|not|non)censor|free(flag|status)?$|^survival$|[01]=")
_STATUS_NAME = re.compile(r"(vital|surv\w*|^)status$")  # 1 is the event by convention, but "yes" may be alive


def event_key(text: str) -> str:
    """What the spellings of a value have in common, such as 2 and 2.0."""
    whole = WHOLE_NUMBER.fullmatch(text.strip())
    return str(int(whole[1])) if whole else re.sub(r"[\W_]+", "", text.casefold())


def _by_word(text: str) -> bool | None:
    """None unless the cell itself says what happened."""
    coded = _CODED.fullmatch(text.strip())
    key = event_key(coded[2] if coded else text)
    if _HAD_IT.fullmatch(key):
        return True
    if _CENSORED.fullmatch(key):
        return False
    return coded[1] == "1" if coded else None


def _as_flag(text: str) -> int | None:
    """-1 is no flag here: it as often marks a missing outcome."""
    text = text.strip()
    return None if text.startswith("-") else _LETTERS.get(text.lower(), flag(text))


def look_like_events(spellings: Collection[str]) -> bool:
    """Whether a column's distinct values could say how follow-up ended, even if their sense is unclear."""
    are_codes = all(_as_flag(text) is not None or event_key(text) == "2" for text in spellings)
    return bool(spellings) and (are_codes or any(_by_word(text) is not None for text in spellings))


def event_senses(spellings: Collection[str], name: str, advice: str) -> dict[str, bool]:
    """For each distinct value of the column ``name``, whether it means the event. It never guesses.

    >>> event_senses(["0:LIVING", "Dead"], "status", "")
    {'0:LIVING': False, 'Dead': True}
    >>> event_senses(["0", "1"], "censorship", "")
    {'0': True, '1': False}
    """
    senses, key = {}, name_key(name)
    is_opposite = bool(_OPPOSITE_NAME.search(key))
    is_unclear = _UNCLEAR_NAME.search(key) or (is_opposite and _EVENT_NAME.search(key))
    for text in spellings:
        sense, value = _by_word(text), _as_flag(text)
        is_vague = _STATUS_NAME.search(key) and event_key(text) in ("yes", "no", "y", "n") and not is_opposite
        if sense is None and (value is None or is_unclear or is_vague):
            raise InputError(
                f"It is unclear which of {listed(sorted(spellings))} in column {name!r} means that the event "
                f"happened. {advice}"
            )
        senses[text] = bool(value) != is_opposite if sense is None else sense
    return senses

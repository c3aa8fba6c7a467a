"""The channels of an FCS file: what each is called, and which of them measure no marker."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from superbag.core.spelling import name_key

# Patterns for a whole name, as in ``known_names``, by the reason for leaving the channel out.
_COMPUTED = {
    "it is the time of acquisition": r"time(stamp|[lm]sw|\(.*\))?|hdrt",
    "it is the length of the event": r"(event|cell|pulse)(length|width)",
    "it is a Gaussian parameter of the pulse": r"center|offset|width|residual|amplitude",
    "it is an embedding, such as t-SNE or UMAP": r".*((t|vi|bh)sne|umap).*|(phate|pca|embedsom)[\dxy]",
    "it numbers clusters": r".*(cluster(?!in$)|flowsom|phenograph|leiden|louvain).*|population|gate|label",
    "it numbers events or files": r"(event|cell|sample|file|batch|original)(id|no|num(ber)?|index|count|#)?",
    "it scores beads or barcodes": r"(bead|bcseparation|mahalanobis)dist",
}
_DNA, _BARCODE = "it stains DNA", "it is a barcode"
_BEADS, _VIABILITY = "it detects beads", "it is a viability stain"
_BACKGROUND = "it measures the background"
_CONTROLS = {
    _DNA: r"dna\d*|iridium\d*|.*intercalator.*",
    _BARCODE: r"(bc|mcb)\d*|.*barcod.*",
    _BEADS: r".*bead.*|eq\d*",
    _VIABILITY: r".*(viab|live/?dead|cisplatin|zombie|7aad).*|live|dead|l/?d|dapi|pi|fv[ds]\d*",
    _BACKGROUND: r"bckg|background|blank|empty",
}
# What a mass cytometer uses these isotopes for, where the file names no marker.
_USUAL_ISOTOPES = {
    _DNA: r"Ir19[13]",
    _BARCODE: r"Pd1\d\d",
    _BEADS: r"Ce140",
    _VIABILITY: r"Pt19\d|Rh103",
    _BACKGROUND: r"(Ar|Kr|Sr|Sn|I|Xe|Cs|Ba|Os|Pb|BCKG)\d+",
}
_ELEMENTS = (
    "Ar|Kr|Sr|Y|Rh|Pd|Cd|In|Sn|I|Xe|Cs|Ba|La|Ce|Pr|Nd|Pm|Sm|Eu|Gd|Tb|Dy|Ho|Er|Tm|Yb|Lu|Os|Ir|Pt|Pb|Bi|BCKG"
)
_MASS = r"[89]\d|1\d\d|20\d"
# As in Ir191Di, (Ir191)Dd and 191Ir_DNA1.
_ISOTOPE = re.compile(
    rf"(?<![A-Za-z\d])\(?(({_ELEMENTS})({_MASS})|({_MASS})({_ELEMENTS}))\)?(D[id])?(?![A-Za-z\d])"
)
_SCATTER = re.compile(r"(?i)([a-z]{0,2}ssc|fsc|bsc|fs|ss)\d*([\W_].*)?")
_PULSE = re.compile(r"(?P<detector>.+)[-_. ](?P<measure>A|H|W|Area|Height|Width)")
_COMPENSATED = re.compile(r"(?i)(FJ)?Comp[-_. ](?P<detector>.+)")


class Channel(NamedTuple):
    """``name`` is the marker ($PnS), or else the ``detector`` ($PnN). No other channel has it."""

    name: str
    detector: str
    reason_to_leave_out: str | None

    @property
    def is_intensity(self) -> bool:
        """Only those are transformed. The others were counted or computed."""
        return self.reason_to_leave_out not in _COMPUTED

    @property
    def is_scatter(self) -> bool:
        return any(map(_SCATTER.fullmatch, (self.name, self.detector)))

    @property
    def is_metal(self) -> bool:
        """Cd103 without Di may be a mouse's marker, and not cadmium."""
        found = _ISOTOPE.search(self.detector)
        return found is not None and not re.fullmatch(r"Cd\d+", found[0])

    @property
    def is_compensated(self) -> bool:
        """As FlowJo marks the channels that it exports."""
        return bool(_COMPENSATED.fullmatch(self.detector))


def name_channels(detectors: Sequence[str], markers: Sequence[str]) -> list[Channel]:
    """From the values of $PnN and $PnS."""
    detectors = [detector.strip() for detector in detectors]
    channels = []
    for detector, marker in zip(detectors, markers, strict=True):
        if reason := _repeats_another(detector, detectors):
            channels.append(Channel(detector, detector, reason))  # the other has the marker's name
        else:
            name = marker.strip() if name_key(marker) not in ("", "na", "<na>") else detector
            channels.append(Channel(name, detector, _measures_no_marker(name, detector)))
    uses = Counter(channel.name for channel in channels)
    return [
        channel._replace(name=f"{channel.name} ({channel.detector})") if uses[channel.name] > 1 else channel
        for channel in channels
    ]


def _repeats_another(detector: str, detectors: Sequence[str]) -> str | None:
    if detector in (found["detector"] for found in map(_COMPENSATED.fullmatch, detectors) if found):
        return "it is also there compensated"
    pulses = filter(None, map(_PULSE.fullmatch, detectors))
    with_area = {pulse["detector"] for pulse in pulses if pulse["measure"].startswith("A")}
    own = _PULSE.fullmatch(detector)
    if own and own["detector"] in with_area and not own["measure"].startswith("A"):
        return "it is the height or width of a pulse whose area is there"
    return None


def _measures_no_marker(name: str, detector: str) -> str | None:
    if reason := _reason_for(name_key(name), _COMPUTED) or _reason_for(name_key(detector), _COMPUTED):
        return reason
    pulse = _PULSE.fullmatch(name)
    stain = name_key(_ISOTOPE.sub("", pulse["detector"] if pulse else name))
    if not stain and (isotope := _ISOTOPE.search(name)):
        element, mass = isotope[2] or isotope[5], isotope[3] or isotope[4]
        return _reason_for(element + mass, _USUAL_ISOTOPES)
    return _reason_for(stain, _CONTROLS)


def _reason_for(name: str, patterns: dict[str, str]) -> str | None:
    return next((reason for reason, pattern in patterns.items() if re.fullmatch(pattern, name)), None)

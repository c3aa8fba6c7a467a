"""Made-up FCS files."""

from pathlib import Path

import numpy as np


def write_fcs(path, events, markers, detectors=None, **keywords):
    """Write an (events, channels) array. ``markers`` become $PnS, and may be ""; ``detectors`` become $PnN.

    Detectors such as Nd142Di make it mass cytometry. Other ``keywords`` go into the TEXT segment.
    """
    import flowio

    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    detectors = detectors or [f"FL{number}-A" for number in range(1, len(markers) + 1)]
    with path.open("wb") as file:
        flowio.create_fcs(file, np.ravel(events).tolist(), list(detectors), list(markers), keywords)
    return path

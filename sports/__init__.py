"""Turns uploaded files into trials: domain specs, file formats, the built-in sports and their simulators.

`formats` reads an upload into a `Recording`, and the domain's `Sport` (see `catalogue`) cuts that into trials
aligned to a `Layout`. Later, the sport's `FactReader` measures each segment for the debrief.

Slow-loading scipy modules are named in full where they are called, as in `scipy.signal.find_peaks`. scipy
then imports each on first use, which saves most processes half a second.
"""

"""Domain specs, file formats, the built-in sports and their simulators.

scipy's heavier parts are named in full where they are called, as in `scipy.signal.find_peaks`. scipy then
loads each on first use, which spares most processes half a second.
"""

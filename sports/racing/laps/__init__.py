"""Cleans a recording, cuts it into laps and validates them. `sports.racing.sport` runs these steps.

These modules use a few words besides the glossary's. The *odometer* is the distance that the car has driven
since the recording began, whereas a *place* is a distance along the course from its start line. The *outline*
is the course's path on the map. A *mark* is a time at which the car crosses the start line, a *span* is a
start and an end time, and a *stretch* is a part of a recording that may or may not be a whole lap. *Cells*
are a lap's channels averaged over equal steps of distance. A *run* is one drive along a point-to-point
course, and a *sketch* is one recording's estimate of its course.
"""

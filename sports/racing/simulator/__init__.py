"""Simulates drivers with known subskills on generated circuits.

`cohort` draws the people and logs their laps, `driver` turns skills and faults into demands on the car, and
`physics` turns those into speeds.
"""

from sports.racing.simulator.cohort import LapSimulator
from sports.racing.simulator.driver import CAUSES, OVER_THE_LIMIT, TWO_STAGE, WEAK_CORNER

__all__ = ["CAUSES", "OVER_THE_LIMIT", "TWO_STAGE", "WEAK_CORNER", "LapSimulator"]

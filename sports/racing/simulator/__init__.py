"""Simulated drivers with known subskills, lapping generated circuits."""

from sports.racing.simulator.cohort import LapSimulator
from sports.racing.simulator.faults import CAUSES, WEAK_CORNER

__all__ = ["CAUSES", "WEAK_CORNER", "LapSimulator"]

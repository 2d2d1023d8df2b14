"""Simulated drivers with known subskills, lapping generated circuits."""

from sports.racing.simulator.cohort import LapSimulator
from sports.racing.simulator.driver import CAUSES, OVER_THE_LIMIT, TWO_STAGE, WEAK_CORNER

__all__ = ["CAUSES", "OVER_THE_LIMIT", "TWO_STAGE", "WEAK_CORNER", "LapSimulator"]

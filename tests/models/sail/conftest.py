from tests.assessment.conftest import rng

__all__ = ["rng"]

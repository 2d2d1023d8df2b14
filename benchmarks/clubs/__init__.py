"""What happens at real clubs, outside one dense cohort on one dry day: `python -m benchmarks.clubs`."""

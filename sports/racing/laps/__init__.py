"""Cleans a recording, cuts it into laps and validates them. `sports.racing.sport` runs these steps."""

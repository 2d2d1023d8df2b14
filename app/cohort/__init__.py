"""The cohort as tables: a row for each person, or for each trial."""

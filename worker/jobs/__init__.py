"""Holds one module for each kind of job, which the runner finds by the kind's name.

Each has `run(job: JobAttempt) -> Store`. It reads and computes outside any write transaction, and returns the
function that stores its work and gives the job's result.
"""

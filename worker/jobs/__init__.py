"""Holds one module for each kind of job, which the runner finds by the kind's name.

Each module has `run(job: JobAttempt) -> Store`. `run` reads and computes outside any write transaction. It
returns a function, which the runner calls in a transaction to store the work and get the job's result.
"""

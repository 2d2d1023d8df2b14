"""Background jobs, stored as database rows that workers lease. The code that runs them is in worker/."""

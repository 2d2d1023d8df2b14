"""The worker processes, which run the background jobs that the API queues, such as training and fitting."""

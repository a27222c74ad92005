"""What callers upload to a worker: feedback, and predictions made elsewhere."""

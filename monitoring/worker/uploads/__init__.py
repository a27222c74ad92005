"""What callers send to a worker in bulk: feedback, and predictions made elsewhere."""

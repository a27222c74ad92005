"""The HTTP routes: `table` declares them, and the other modules answer or describe them."""

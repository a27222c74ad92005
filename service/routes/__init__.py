"""The HTTP routes: `route_table` declares them, and the other modules answer or describe them."""

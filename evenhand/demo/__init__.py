"""`evenhand demo`: scripted traffic for a real server, and what its monitor makes of it."""

"""The server's side of monitoring: it records predictions and talks to the monitor process."""

"""The one monitor process behind a state folder, and how workers keep it alive and talk to it."""

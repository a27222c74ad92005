"""A stored model: its artefact, the store that holds it and the engine that runs it."""

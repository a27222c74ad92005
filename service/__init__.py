"""The BentoML service: input decoding, the model artefact, the engine and the routes."""

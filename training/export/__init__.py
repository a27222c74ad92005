"""Turns a Keras network, fitted here or imported, into the artefact that is served."""

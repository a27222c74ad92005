"""The JSON bodies of the HTTP API, shared by the server and the client. They need only pydantic."""

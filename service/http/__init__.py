"""The HTTP layer under the routes: messages, access control, uploads, limits and metrics."""

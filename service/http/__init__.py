"""Between the socket and a route: requests, access, uploads and the traffic metrics."""

"""What the console's pages ask of the server, one module a subject."""

"""What is stored and what the services send, as typed records."""

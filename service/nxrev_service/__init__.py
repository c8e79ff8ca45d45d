"""What the services share: start-up, control routes, leases and the upstream client."""

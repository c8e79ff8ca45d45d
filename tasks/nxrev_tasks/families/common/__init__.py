"""What the generators and their solvers share."""

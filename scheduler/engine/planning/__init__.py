"""Questions about a fleet that is not there yet, answered by making the scheduler's decisions on a fork."""

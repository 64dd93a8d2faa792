"""What a pool learns from: the members' forecasts and the observations."""

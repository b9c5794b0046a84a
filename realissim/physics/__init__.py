"""Steps a batch of worlds: rigid bodies against the ground, fixtures, robots and each other."""

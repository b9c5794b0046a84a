"""`realissim doctor`: gathers evidence from a recording or live topics, judges it, and draws the scene over it."""

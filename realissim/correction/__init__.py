"""Frames and a predicted state in; visual forces and a tracking status out."""

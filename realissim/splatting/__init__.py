"""Renders Gaussians: colour, depth, labels and derivatives."""

"""What the HTML reports share: one self-contained page with a common style, and figures and films inside it."""

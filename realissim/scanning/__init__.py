"""RGB-D views of a table in, a scene out."""

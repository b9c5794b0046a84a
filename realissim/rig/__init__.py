"""A MuJoCo stand-in for cameras and a robot. It shares no physics or rendering with the twin."""

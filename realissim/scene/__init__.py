"""The shared types, scene and object files, and URDF kinematics."""

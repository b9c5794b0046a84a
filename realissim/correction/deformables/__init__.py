"""Visual forces on rope, cloth and soft bodies. docs/deformables.md describes the method."""

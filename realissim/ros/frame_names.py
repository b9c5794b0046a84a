"""The twin's TF frames. All are under its namespace, so they clash with no real robot's and no other twin's."""

from __future__ import annotations

from realissim.scene.names import topic_token


class FrameNames:
    def __init__(self, namespace: str) -> None:
        self.prefix = namespace.strip("/") or "twin"

    def object(self, name: str) -> str:
        return f"{self.prefix}/{topic_token(name)}"

    def camera(self, name: str) -> str:
        """An optical frame."""
        return f"{self.prefix}/cameras/{topic_token(name)}"

    def robot(self, name: str) -> str:
        """What its links' names follow, after a slash."""
        return f"{self.prefix}/robots/{topic_token(name)}"

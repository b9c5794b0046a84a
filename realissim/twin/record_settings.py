"""What the recorder can be told."""

from __future__ import annotations

import json
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from realissim.recording.episode_header import Outcome


class RecorderSettings(BaseModel):
    """`outcome` is read when an episode is stopped, and the others when it starts."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    folder: str = Field(default="out/episodes", pattern=r"^[^\x00]+$", description="Where episodes go.")
    text: str = Field(default="", description="The task, in words.")
    keep_frames: bool = Field(default=False, description="Also keep the camera frames, to track the episode again.")
    outcome: Outcome = Field(
        default="unknown", description="Of an episode that is stopped without a verdict: success, failure or unknown."
    )
    metadata: str = Field(default="", description="A JSON object, which is kept with the episode.")

    @field_validator("metadata")
    @classmethod
    def _is_an_object(cls, text: str) -> str:
        if text and not isinstance(json.loads(text), dict):
            raise ValueError('give a JSON object, such as {"seed": 3}')
        return text

    @property
    def parsed_metadata(self) -> dict[str, Any]:
        return dict(json.loads(self.metadata or "{}"))

"""The twin's parameters, each declared once: ROS parameters and the docs come from here."""

from __future__ import annotations

from pydantic import BaseModel, ConfigDict, Field


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    visual_forces: bool = Field(default=True, description="Correct the simulation from the cameras.")
    physics: bool = Field(
        default=True, description="Predict with physics. Off: objects move only as the cameras see them."
    )

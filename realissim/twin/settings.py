"""The twin's parameters, each declared once: ROS parameters and the docs come from here."""

from __future__ import annotations

from pydantic import BaseModel, ConfigDict, Field


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    visual_forces: bool = Field(default=True, description="Correct the simulation from the cameras.")
    physics: bool = Field(
        default=True, description="Predict with physics. Off: objects move only as the cameras see them."
    )
    visual_force_gain: float = Field(
        default=1.0,
        ge=0.05,
        le=1,
        description="The share of the error seen that a tick corrects. Less gives steadier poses that lag more.",
    )

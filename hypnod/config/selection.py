"""How many sensors a bed uses, and how often it chooses them."""

from pydantic import BaseModel, ConfigDict, Field


class SelectionSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    per_view: int = Field(default=1, ge=1)
    max_sensors: int | None = Field(default=None, ge=1)
    every_epochs: int = Field(default=10, ge=1)

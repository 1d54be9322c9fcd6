"""How to read the JSON that a device publishes on a topic of its own."""

from itertools import zip_longest
from typing import Annotated, Final, Self

from pydantic import AfterValidator, Field, model_validator

from hypnod.config.loading import BadSetting
from hypnod.config.mqtt import Section

_MAX_TOPIC_LEVELS: Final = 32


def _expression(text: str) -> str:
    import jmespath
    from jmespath import exceptions

    try:
        # JMESPath finds an unknown function only when it searches.
        jmespath.search(text, {})
    except (exceptions.UnknownFunctionError, exceptions.ArityError) as error:
        raise ValueError(f"is no JMESPath expression: {error}") from None
    except (exceptions.ParseError, exceptions.EmptyExpressionError, RecursionError):
        raise ValueError(
            "is no JMESPath expression, such as data.ch[0] or @. A key with other characters than "
            """letters, digits and _ needs double quotes, inside YAML's single ones: '"C3-A2"'"""
        ) from None
    except (ValueError, TypeError):
        # The expression is valid: one of its functions has only rejected the empty test message.
        pass
    return text


def _topic_filter(topic: str) -> str:
    levels = topic.split("/")
    if not topic.isprintable() or topic.startswith("$") or len(levels) > _MAX_TOPIC_LEVELS:
        raise ValueError(
            f"should be up to {_MAX_TOPIC_LEVELS} levels of printable text, not beginning with $"
        )
    for number, level in enumerate(levels, 1):
        is_wildcard = level == "+" or (level == "#" and number == len(levels))
        if not is_wildcard and ("+" in level or "#" in level):
            raise ValueError("+ should be a whole level, and # the whole last level")
    return topic


def overlap(one: str, other: str) -> bool:
    """Whether some topic matches both filters."""
    for levels in zip_longest(one.split("/"), other.split("/")):
        if "#" in levels:
            return True
        if None in levels or ("+" not in levels and levels[0] != levels[1]):
            return False
    return True


Expression = Annotated[str, Field(max_length=512), AfterValidator(_expression)]
TopicFilter = Annotated[str, Field(min_length=1, max_length=256), AfterValidator(_topic_filter)]


class DeviceChannel(Section):
    """Either a waveform, with `samples` and `rate_hz`, or a strap's intervals, with `rr_ms`."""

    samples: Expression | None = None
    rr_ms: Expression | None = None
    rate_hz: float | None = Field(default=None, gt=0)
    unit: str = Field(default="", max_length=32)
    scale: float = 1
    """Multiplies the device's numbers, to give `unit` or milliseconds."""
    rails: tuple[float, float] | None = None
    """The lowest and highest number that the device can send, before `scale`."""

    @property
    def expression(self) -> str:
        return self.samples or self.rr_ms or ""

    @model_validator(mode="after")
    def _is_one_or_the_other(self) -> Self:
        if (self.samples is None) == (self.rr_ms is None):
            raise ValueError("a channel has either `samples` and `rate_hz`, or `rr_ms`")
        if self.samples and self.rate_hz is None:
            raise BadSetting("needs `rate_hz` beside it, the samples per second", "samples")
        for key in "rate_hz", "unit", "rails":
            if self.rr_ms and key in self.model_fields_set:
                raise BadSetting("does not apply to `rr_ms`; `scale` converts other units", key)
        if not self.scale or (self.rr_ms and self.scale < 0):
            raise BadSetting("should be above 0" if self.rr_ms else "cannot be 0", "scale")
        if self.rails and self.rails[0] >= self.rails[1]:
            raise BadSetting("should be the lowest and then the highest value", "rails")
        return self

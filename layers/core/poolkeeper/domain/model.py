"""The two kinds of model, what callers send and what we store or answer, and the types that their fields share."""

import re
from functools import cache
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel


class Model(BaseModel):
    # Deferred, so that a function pays at cold start only for the models it uses.
    model_config = ConfigDict(alias_generator=cache(to_camel), validate_by_name=True, defer_build=True)

    def wire(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


class Input(Model):
    model_config = ConfigDict(extra="forbid", strict=True, validate_by_name=False)


class Reasoned(Input):
    """A request that starts or steers work."""

    reason: str | None = Field(None, max_length=500, description="Why; it is recorded and published, and is no secret")


def _zero_is_unset(value: object) -> object:
    return None if value == "" or (type(value) is int and value == 0) else value


def like(pattern: str, example: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"must look like {example}")
        return text

    return AfterValidator(check)


Unset = BeforeValidator(_zero_is_unset)
Quantity = Annotated[str, like(r"[0-9]{1,18}(\.[0-9]{1,9})?([KMGTPE]i|[mkMGTPE])?", "a quantity such as 250m or 1Gi")]
Duration = Annotated[str, like(r"([0-9]{1,6}[smh]){1,3}", "a duration such as 30s or 1h30m")]

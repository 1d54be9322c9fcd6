"""The broker's address, and the account and TLS settings for connecting to it."""

import ipaddress
import os
import re
from pathlib import Path
from typing import Annotated, Final, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from hypnod.config.loading import BadSetting, RelativePath
from hypnod.errors import HypnodError

_CREDENTIALS: Final = re.compile(r"^\$(CREDENTIALS_DIRECTORY|\{CREDENTIALS_DIRECTORY\})(?=/)")
UNSET_CREDENTIALS: Final = "/$CREDENTIALS_DIRECTORY"
"""The placeholder for systemd's credentials folder when hypnod does not run as a service."""


def _in_credentials(path: object) -> object:
    folder = os.environ.get("CREDENTIALS_DIRECTORY", UNSET_CREDENTIALS)
    return _CREDENTIALS.sub(lambda _: folder, path) if isinstance(path, str) else path


def _host(host: str) -> str:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        if not re.fullmatch(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?", host, re.ASCII):
            raise ValueError("should be a host name or address, with no scheme or port") from None
    return host


def _prefix(prefix: str) -> str:
    if not re.fullmatch(r"[\w.-]+(/[\w.-]+)*", prefix, re.ASCII) or len(prefix) > 128:
        raise ValueError("should be up to 128 letters, digits and _ . -, with / between levels")
    return prefix


SecretPath = Annotated[RelativePath, BeforeValidator(_in_credentials)]
Host = Annotated[str, AfterValidator(_host)]
Port = Annotated[int, Field(ge=1, le=65535)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Endpoint(Section):
    """An address, and the one account that hypnod uses or accepts there."""

    host: Host = "127.0.0.1"
    username: str | None = Field(default=None, min_length=1, max_length=256)
    password_file: SecretPath | None = None

    @model_validator(mode="after")
    def _password_has_a_user(self) -> Self:
        if self.password_file and not self.username:
            raise BadSetting("needs a `username` beside it", "password_file")
        return self

    def password(self) -> str | None:
        return _read_password(self.password_file) if self.password_file else None

    def check_listening(self) -> None:
        """Refuse to serve other machines without a password."""
        if self.username and not self.password_file:
            raise BadSetting("needs a `password_file` beside it", "username")
        if not self.password_file and not is_loopback(self.host):
            raise BadSetting(
                f"{self.host} is no loopback address, so it needs authentication: "
                "set `username` and `password_file`",
                "host",
            )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _read_password(path: Path) -> str:
    try:
        password = path.read_text(encoding="utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise HypnodError(f"cannot read the password file {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise HypnodError(f"the password file {path} is not UTF-8 text") from None
    if not password:
        raise HypnodError(f"the password file {path} is empty")
    return password


class TlsSettings(Section):
    ca_file: SecretPath | None = None
    """Without this file, the system's certificate authorities are trusted."""
    cert_file: SecretPath | None = None
    key_file: SecretPath | None = None

    @model_validator(mode="after")
    def _key_has_a_certificate(self) -> Self:
        if self.key_file and not self.cert_file:
            raise BadSetting("needs a `cert_file` beside it", "key_file")
        return self


def _switch(value: object) -> object:
    """`tls: true` is TLS with the defaults, and so is a bare `tls:`, which must never mean off."""
    word = str(value).lower()
    if value is None or word in ("true", "yes", "on"):
        return {}
    return None if word in ("false", "no", "off") else value


class MqttSettings(Endpoint):
    port: Port = 1883
    embedded: bool = False
    prefix: Annotated[str, AfterValidator(_prefix)] = "hypnod"
    tls: Annotated[TlsSettings | None, BeforeValidator(_switch)] = None
    home_assistant: bool = False

    @model_validator(mode="before")
    @classmethod
    def _port_of_tls(cls, given: object) -> object:
        if isinstance(given, dict) and _switch(given.get("tls", False)) is not None:
            return {"port": 8883, **given}
        return given

    @model_validator(mode="after")
    def _embedded_is_safe(self) -> Self:
        if self.embedded:
            if self.tls:
                raise BadSetting("the embedded broker has no TLS; use Mosquitto", "tls")
            self.check_listening()
        return self

"""How a client proves itself to Kafka, and Kafka to it."""

import ssl
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from streams.errors import InputError


@dataclass(frozen=True)
class Security:
    tls: bool | None = None  # unless set, on as soon as anything below is, so that no password travels in the clear
    ca: str = ""  # a PEM file; without one, the system's authorities
    mechanism: str = ""
    username: str = ""
    password: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        if bool(self.username) != bool(self.password):
            raise InputError("Kafka's SASL needs both RATERWATCH_KAFKA_USERNAME and RATERWATCH_KAFKA_PASSWORD")

    @cached_property
    def options(self) -> dict[str, Any]:
        """kafka-python and aiokafka share these names."""
        tls = bool(self.ca or self.username) if self.tls is None else self.tls
        options: dict[str, Any] = {"security_protocol": "SSL" if tls else "PLAINTEXT"}
        if tls:
            try:
                options["ssl_context"] = ssl.create_default_context(cafile=self.ca or None)
            except OSError as error:
                raise InputError(f"kafka_ca: {self.ca} is not a PEM file of certificates: {error.strerror}") from None
        if self.username:
            options |= {
                "security_protocol": f"SASL_{options['security_protocol']}",
                "sasl_mechanism": self.mechanism,
                "sasl_plain_username": self.username,
                "sasl_plain_password": self.password,
            }
        return options

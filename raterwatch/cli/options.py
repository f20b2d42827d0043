"""From parsed flags to the objects that commands work with."""

import os
from argparse import Namespace
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from raterwatch.settings import Settings, load
from streams.config import Config
from streams.files.layout import Layout

if TYPE_CHECKING:
    from raterwatch.simulation.programme import Simulation


def settings(args: Namespace, base: Config | None = None) -> Settings:
    given = {
        name: value for name, value in vars(args).items() if name in Settings.__struct_fields__ and name != "items"
    }
    if getattr(args, "center", None):
        given["shewhart"] = {"center": args.center}
    return load(args.config, given, os.environ, base)


def layout(args: Namespace) -> Layout:
    return Layout(dict(args.column), args.group, args.dates, args.code)


def simulation(args: Namespace) -> "Simulation":
    from raterwatch.simulation.programme import Simulation

    given: dict[str, Any] = vars(args) | {"scale": settings(args).scale}
    return Simulation(
        **{field.name: given[field.name] for field in fields(Simulation) if given.get(field.name) is not None}
    )

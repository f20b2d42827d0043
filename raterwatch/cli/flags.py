"""The flags that several commands share. This imports nothing heavy."""

from argparse import ArgumentParser, ArgumentTypeError, RawDescriptionHelpFormatter
from collections.abc import Callable
from typing import Any

Flags = Callable[[ArgumentParser], None]


def command(commands: Any, name: str, job: str, example: str, *groups: Flags) -> None:
    sub = commands.add_parser(name, help=job, description=f"{job}.", formatter_class=RawDescriptionHelpFormatter)
    sub.epilog = f"example:\n  {sub.prog} {example}"
    for add in groups:
        add(sub)


def mapping(text: str) -> tuple[str, str]:
    field, _, header = text.partition("=")
    if not (field.strip() and header.strip()):
        raise ArgumentTypeError(f"{text!r} is not FIELD=NAME")
    return field.strip().lower(), header


def config(sub: ArgumentParser) -> None:
    sub.add_argument("--config", metavar="FILE.toml", help="settings; RATERWATCH_* variables and flags override it")


def kafka(sub: ArgumentParser) -> None:
    sub.add_argument("--kafka", metavar="HOST:PORT", help="brokers, separated by commas")
    sub.add_argument("--source", metavar="NAME", help="the namespace whose topics are the feed, after a rebuild")


def redis(sub: ArgumentParser) -> None:
    sub.add_argument("--redis", metavar="URL", help="such as redis://127.0.0.1:6379")


def namespace(sub: ArgumentParser) -> None:
    sub.add_argument("--namespace", metavar="NAME", help="replaces 'raterwatch' in topics, consumer group and keys")


def listening(sub: ArgumentParser) -> None:
    sub.add_argument("--host", help="address to listen on; any but loopback needs RATERWATCH_TOKEN")
    sub.add_argument("--port", type=int, help="port to listen on; 0 takes a free one")


def scale(sub: ArgumentParser) -> None:
    sub.add_argument("--scale", metavar="LOW-HIGH[:STEP]", help="the points that humans give, such as 1-4 or 1-4:0.5")

"""What the commands print, and how."""

from __future__ import annotations

import ast
import re
import shlex
import threading
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager

import click

from superbag.core.spelling import OFF_FLAGS, QUOTED, csv_row
from superbag.tasks import TASKS

ARGUMENTS = "superbag.arguments"  # where click's context keeps the words that were typed
# Quoted text is the user's own, and matches first so that it stays as it is.
_QUOTED_OR_KEYWORD = re.compile(
    rf"""(?<!\w)(?:{QUOTED})|(?<![^\s(])(\w+)=(False|\[(?:(?:{QUOTED})(?:, )?)+\])?(?=(['"\w\[])?)"""
)
_TASK = re.compile(rf"(?<= )task='({'|'.join(TASKS)})'")  # a command line needs no quotes there


def say(*lines: str, err: bool = False) -> None:
    """Print lines, spelling out the control characters that a name in a user's file may hold."""
    for line in lines:
        click.echo("".join(_visible(character) for character in line), err=err)


def _visible(character: str) -> str:
    is_control = unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp")
    is_override = unicodedata.bidirectional(character) in ("RLO", "LRO")
    return ascii(character)[1:-1] if is_control or is_override else character


def in_command_terms(message: str, command: click.Command) -> str:
    """Turn the library's ``bag_column=`` into the command's ``--bag-column``."""
    flags = {option.name: max(option.opts, key=len) for option in command.params if option.opts[0][0] == "-"}

    def reword(match: re.Match[str]) -> str:
        name, literal, value = match.groups()
        if name not in flags:
            return match[0]
        if literal is None:
            return flags[name] + (" " if value else "")
        if literal == "False":
            return OFF_FLAGS.get(name, f"{flags[name]} False")
        return f"{flags[name]} {shlex.quote(csv_row(ast.literal_eval(literal)))}"

    return _QUOTED_OR_KEYWORD.sub(reword, _TASK.sub(r"task=\1", message) if "task" in flags else message)


@contextmanager
def working(task: str) -> Iterator[None]:
    """Announce a task of unknown length. On a terminal, a clock runs until it ends."""
    from tqdm import tqdm

    say(f"{task} ...", err=True)
    done = threading.Event()
    with tqdm(bar_format="{elapsed}", disable=None, leave=False, delay=1) as clock:

        def tick() -> None:
            while not done.wait(1):
                clock.update()

        ticker = threading.Thread(target=tick, daemon=True)
        ticker.start()
        try:
            yield
        finally:
            done.set()
            ticker.join()

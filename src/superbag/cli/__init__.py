"""The ``superbag`` command. Each subcommand imports what it needs when it runs, so that help is instant."""

from __future__ import annotations

import warnings
from typing import Any

import click

from superbag import __version__
from superbag.cli import experiments, populations, predicting, training
from superbag.cli.terminal import ARGUMENTS, in_command_terms, say
from superbag.core.errors import InputError, Note
from superbag.core.writing import escape_what_cannot_be_printed


class _Commands(click.Group):
    """Shows a user's mistake as one message, and a warning as one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        escape_what_cannot_be_printed()
        ctx.meta[ARGUMENTS] = list(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        def reworded(message: object) -> str:
            return in_command_terms(str(message), self.commands[ctx.invoked_subcommand or ""])

        def show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
            say(("" if category is Note else "Warning: ") + " ".join(reworded(message).split("\n")), err=True)

        with warnings.catch_warnings():
            warnings.showwarning = show_warning
            try:
                return super().invoke(ctx)
            except BrokenPipeError:
                raise  # as in `superbag explain ... | head`; click ends quietly
            except InputError as error:
                message = reworded(error)
            except OSError as error:
                message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
            except MemoryError as error:
                message = f"There is not enough memory. {error}"
        say(*f"Error: {message}".split("\n"), err=True)
        ctx.exit(1)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, prog_name="superbag")
def main() -> None:
    """Multi-instance learning: predict the class or the value of bags, which are sets of feature vectors.

    \b
    With your own data:
      superbag inspect bags.csv
      superbag compare bags.csv
      superbag train bags.csv -o model.superbag
      superbag evaluate model.superbag external.csv -o evaluation
      superbag predict model.superbag new.csv -o predictions.csv
      superbag populations model.superbag bags.csv -o populations

    \b
    With data that needs no download:
      superbag run digits --methods c2b
    """


for _command in (
    training.inspect,
    experiments.compare,
    training.train,
    predicting.evaluate,
    predicting.predict,
    predicting.explain,
    populations.populations,
    experiments.run,
    experiments.ui,
    experiments.check,
):
    main.add_command(_command)

# Kedro takes a project's own commands from this name, and fails if this module lacks it. We add none.
cli = click.Group("superbag")

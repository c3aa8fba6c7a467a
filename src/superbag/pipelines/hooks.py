"""Kedro hooks."""

from __future__ import annotations

import click
from kedro.framework.hooks import hook_impl

from superbag.core.errors import InputError


class RunRefused(click.ClickException, InputError):
    """A user's mistake, which ``kedro run`` shows as one message."""


class PlainErrors:
    @hook_impl
    def on_pipeline_error(self, error: Exception) -> None:
        if isinstance(error, InputError):
            raise RunRefused(str(error)) from error

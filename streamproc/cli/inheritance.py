"""Options that were not given, taken from a saved model or from an app's stored settings."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from typer import Context

from streamproc.cli.options import layout_options
from streamproc.engine.settings import Settings
from streamproc.errors import UserError
from streamproc.pipeline.records.layout import Layout


def as_typed(group: Callable[..., Any]) -> Callable[..., dict[str, Any]]:
    """The same options, handed to the command unchecked."""

    def collect(**values: Any) -> dict[str, Any]:
        return values

    vars(collect)["__signature__"] = inspect.signature(group)
    return collect


def given_options(context: Context) -> set[str]:
    """The names of those on the command line or in the environment."""
    sources = {name: context.get_parameter_source(name) for name in context.params}
    return {name for name, source in sources.items() if source is not None and source.name != "DEFAULT"}


def inherit_settings(own: Settings, base: Settings, given: Collection[str]) -> Settings:
    try:
        return replace(
            own, **{name: value for name, value in vars(base).items() if name.removeprefix("n_") not in given}
        )
    except ValueError as error:
        raise UserError(str(error)) from error


def inherit_layout(typed: dict[str, Any], base: Layout, given: Collection[str]) -> Layout:
    """Never the input topic: reading another app's input should be asked for."""
    lists = {"features": base.features, "id": base.id, "keep": base.keep, "text": base.text, "group_by": base.group_by}
    inherited = {name: ",".join(paths) or None for name, paths in lists.items()}
    dimensions = base.dimensions if typed["features"] in (None, inherited["features"]) else None
    defaults: dict[str, Any] = {**inherited, "dimensions": dimensions, "time": base.time, "key_format": base.key_format}
    return layout_options(**typed | {name: value for name, value in defaults.items() if name not in given})

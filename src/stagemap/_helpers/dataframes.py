"""Building the DataFrames that the public API returns."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


def table(columns: Mapping[str, str], rows: Iterable[Sequence[Any]]) -> pd.DataFrame:
    """A DataFrame whose dtypes depend on `columns` alone, so an empty one is like a full one.

    A column is "text", "float", "int", "bool" or "object". None becomes the dtype's missing value.
    """
    import pandas as pd

    # Text is pandas' own default (str in 3, object in 2): comparing it gives plain booleans, and
    # it merges with the user's tables without a cast.
    text = pd.Series(["text"]).dtype
    dtypes: dict[str, Any] = {
        "text": text,
        "float": "float64",
        "int": "Int64",
        "bool": "boolean",
        "object": object,
    }
    cells = list(zip(*rows, strict=True)) or [()] * len(columns)
    return pd.DataFrame(
        {
            name: pd.Series(list(values), dtype=dtypes[kind])
            for (name, kind), values in zip(columns.items(), cells, strict=True)
        }
    )

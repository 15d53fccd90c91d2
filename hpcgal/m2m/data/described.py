"""A table that keeps its description when it becomes a DataFrame."""

from copy import deepcopy
from typing import Any

from astropy.table import Table


class MockTable(Table):
    def to_pandas(self, *values: Any, **keywords: Any) -> Any:
        """As astropy's, with `meta` as the DataFrame's `attrs`."""
        frame = super().to_pandas(*values, **keywords)
        frame.attrs = deepcopy(dict(self.meta))
        return frame

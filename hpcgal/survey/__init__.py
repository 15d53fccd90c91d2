"""The Galaxy's potential from a star catalogue, after McMillan & Binney (2013, MNRAS 433, 1411)."""

from hpcgal.survey.run import mock_table, run
from hpcgal.survey.settings import Settings

__all__ = ["Settings", "mock_table", "run"]

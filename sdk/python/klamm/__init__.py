"""An in-memory Kafka cluster for tests, that you can break on purpose."""

from ._cluster import Klamm, Rule
from ._process import KlammError
from ._views import Record, Report, State

__all__ = ["Klamm", "KlammError", "Record", "Report", "Rule", "State"]

"""Tables, as a registry file declares them."""

from bench.schema.base import Model, Name


class Table(Model):
    title: str
    benchmark: Name | None = None
    sweep: Name | None = None

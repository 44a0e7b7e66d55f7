"""Which test serves each kind of fingerprint. Nothing else branches on the kind."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from modelprint.core.protocols import Test

# Each package has a `method.TEST`, and is imported only when a file needs it.
PACKAGES = {
    "lineage": "modelprint.methods.probes",
    "integrity": "modelprint.methods.twins",
    "sameness": "modelprint.methods.pins",
    "embeddings": "modelprint.methods.vectors",
}


def test_for(kind: str) -> "Test[Any, Any]":
    return import_module(f"{PACKAGES[kind]}.method").TEST

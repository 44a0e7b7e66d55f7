import json
import zipfile

import pytest


@pytest.fixture(scope="session")
def rewrite():
    """Copy an archive, letting `change` edit its JSON documents."""

    def run(source, destination, change, extra=None):
        with zipfile.ZipFile(source) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        documents = {
            name[:-5]: json.loads(content) for name, content in members.items() if name.endswith(".json")
        }
        change(documents)
        members |= {f"{name}.json": json.dumps(document) for name, document in documents.items()} | (
            extra or {}
        )
        with zipfile.ZipFile(destination, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        return destination

    return run

"""The models are the one source. `make generate` rewrites what these tests compare."""

from pathlib import Path

from kubepace.api.crds import crd_files, field_reference

ROOT = Path(__file__).parents[2]


def test_the_committed_crds_are_those_of_the_models():
    assert {path.name: path.read_text() for path in (ROOT / "crds").iterdir()} == crd_files()


def test_the_committed_field_reference_is_that_of_the_models():
    assert (ROOT / "docs/fields.md").read_text() == field_reference()

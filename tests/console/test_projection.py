"""The form follows from the manifests alone."""

import re
from pathlib import Path

import pytest

import connectors.console
from connectors.contract import installed_types


def test_no_template_script_or_handler_names_a_connector():
    names = {*installed_types(), "github"} - {"file"}  # That is an everyday word.
    pattern = re.compile(rf"""\b({"|".join(names)})\b|["']file["']""", re.IGNORECASE)
    folder = Path(connectors.console.__file__).parent
    files = [file for ending in ("html", "js", "css", "py") for file in folder.rglob(f"*.{ending}")]
    named = {(file.name, name) for file in files for name in pattern.findall(file.read_text())}
    assert named == {("controls.py", "sql"), ("controls.py", "SQL")}  # How that word is spelt in a label.


@pytest.mark.slow
def test_every_type_has_a_form_that_says_what_is_missing(start_console):
    with start_console().signed_in() as client:
        for source_type in installed_types():
            first = client.post("/add", data={"type": source_type, "name": "new"}).raise_for_status()
            sink, review = (client.get(first.url.join(step)) for step in ("sink", "review"))
            assert 'name="extract.dir"' in sink.text
            assert (review.status_code, 'role="alert"' in review.text) == (422, True)
            assert client.post(review.url).status_code == 422

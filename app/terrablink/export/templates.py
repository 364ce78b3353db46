"""The text formats' templates. Every value in them is escaped."""

import re
from importlib import resources

import jinja2

# XML cannot hold these at all, escaped or not.
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: _CONTROL.sub("\ufffd", value) if type(value) is str else value,
    )
    return environment.from_string((resources.files("terrablink.resources") / name).read_text("utf-8"))

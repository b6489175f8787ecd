"""Prints the manifests that a JSON Schema refuses: validate_schema.py SCHEMA MANIFEST..."""

import json
import re
import sys
from pathlib import Path

import jsonschema
import yaml

# PyYAML follows YAML 1.1, in which 2e-3 is text.
yaml.SafeLoader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^-?\d+e-?\d+$"), list("-0123456789")
)
schema = json.loads(Path(sys.argv[1]).read_text())
jsonschema.Draft7Validator.check_schema(schema)
validator = jsonschema.Draft7Validator(schema)
for name in sys.argv[2:]:
    errors = validator.iter_errors(yaml.safe_load(Path(name).read_text()))
    if error := jsonschema.exceptions.best_match(errors):
        print(name)
        print(name, error.json_path, error.message, file=sys.stderr)

"""A short, stable name for any JSON value."""

import hashlib
import json


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()

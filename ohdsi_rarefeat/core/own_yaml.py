"""The loader for the YAML files that come with this package. Users' files go through `design/yaml_text.py`."""

from typing import TYPE_CHECKING

import yaml

if TYPE_CHECKING or yaml.__with_libyaml__:
    from yaml import CSafeLoader as Loader  # several times faster
else:
    from yaml import SafeLoader as Loader

__all__ = ["Loader"]

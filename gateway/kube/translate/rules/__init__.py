"""What becomes of each field on a member that does not honour it. All of this package is pure.

A rule names a type of the Kubernetes API, so one for `PodSpec` holds wherever a pod template
occurs. A field with no rule is lossy. To add a rule, add a record to `RULES` in the module of its
kind: `model.py` says what a record can hold.
"""

import importlib
import pkgutil
from dataclasses import replace

from gateway.kube.translate.rules.model import Rule

RULES: dict[str, list[Rule]] = {}  # by field
for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    for _rule in getattr(importlib.import_module(_module.name), "RULES", ()):
        for _field in (_rule.field, *_rule.also):
            RULES.setdefault(_field, []).append(replace(_rule, field=_field, also=()))

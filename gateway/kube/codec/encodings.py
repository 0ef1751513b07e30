"""The former home of what is now in media_types and yaml_bodies."""

from gateway.kube.codec.media_types import APPLY_PATCH as APPLY_PATCH
from gateway.kube.codec.media_types import JSON as JSON
from gateway.kube.codec.media_types import JSON_PATCH as JSON_PATCH
from gateway.kube.codec.media_types import MERGE_PATCH as MERGE_PATCH
from gateway.kube.codec.media_types import PROTOBUF as PROTOBUF
from gateway.kube.codec.media_types import STRATEGIC_PATCH as STRATEGIC_PATCH
from gateway.kube.codec.media_types import YAML as YAML
from gateway.kube.codec.media_types import json_accept as json_accept
from gateway.kube.codec.yaml_bodies import load_yaml as load_yaml

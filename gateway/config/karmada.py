"""The settings of the `karmada` section."""

from gateway.config import fields as f
from gateway.config.fields import Section


class Karmada(Section):
    kubeconfig: f.FilePaths
    """How to reach karmada-apiserver."""
    context: str | None = None
    """The context of that kubeconfig. Default: its current one."""
    ca_directory: f.FilePath | None = None
    """A folder of NAME.crt files. A cluster that has one takes its CA from there, not a Secret."""
    wait_for_sync: bool = False
    """Stay unready until the first list of Clusters has been read."""

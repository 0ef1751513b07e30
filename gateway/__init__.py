"""skewgate. The command is the interface: only ``__version__`` is public Python."""

__version__ = "0.3.0"

"""What TLS a server takes, whether Karmada can use it, and the cluster entry that works.

`targets` reads what to probe. `survey` examines each `endpoint`, and asks for versions and suites
with a `hello` of its own. `entry` finds the settings, `verdicts` draws the conclusions, `report`
gathers them, and `tables` prints.
"""

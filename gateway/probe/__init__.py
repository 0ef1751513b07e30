"""What TLS a server takes, why a connection to it fails, and the cluster entry that works.

`targets` reads what to probe. `survey` examines each endpoint: `hello` asks for versions and
suites without OpenSSL, and `handshake` does the rest with it. `entry` finds the settings, `report`
concludes, and `tables` prints.
"""

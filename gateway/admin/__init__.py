"""The admin port: health, metrics and status.

`members` joins what traffic has shown with the `probes` that /status starts, and `inventory` lists
the certificates. `status` makes one document of it all, which `summary` turns into rows for the
`page` and the terminal's `tables`.
"""

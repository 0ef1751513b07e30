"""`skewgate preflight`: what each cluster would make of some manifests.

`manifests` reads the objects. `check` sends each as a dry run of a client-side apply, through a
`client`, which holds the gateway's own handlers. `losses` finds what a member drops in silence.
`namespaces` and `new_crds` make up for what the manifests have yet to create. `report` prints
the `results`.
"""

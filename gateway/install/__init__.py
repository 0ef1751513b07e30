"""Installing the gateway in a cluster with nothing but an API client, on Kubernetes 1.16 or later.

An install is a list of manifests, and an `Installation` for each cluster that they go to:

    installation = Installation(api, "member", say)   # the name goes into the ownership label
    refuse(await installation.obstacles(manifests))   # missing rights and others' objects, at once
    await installation.apply(manifests)               # in order; a second run writes nothing
    await wait_until_ready(api, manifests, seconds, say)
    ...
    refuse(await installation.obstacles_to_removal(manifests))
    await installation.remove(manifests)              # in reverse, and only what has the label

    manifests      building and naming manifests, and `to_yaml` for --dry-run
    pods           the gateway's containers and pods, at the Pod Security level `restricted`
    rights         what the user may do, by SelfSubjectAccessReview
    settings       the fields in which a user's edit outlasts the next install
    installation   `Installation` and `refuse`
    rollout        `wait_until_ready`
    karmada        the install beside Karmada
    member         the install inside a member
"""

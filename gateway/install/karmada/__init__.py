"""The standalone gateway beside Karmada.

objects       what is made in Karmada and in its host cluster; `rbac.yaml` is part of that
credentials   the pods' kubeconfigs for karmada-apiserver
record        the ConfigMap in Karmada that says where the gateway is, and which CA it has
installer     the checks and the steps of `install` and `uninstall`
installed     the gateway as the other commands find it
tunnel        a forwarded port to it, for their checks
restart       restarting Karmada's components after an enrolment
"""

"""The gateway's own credentials: kubeconfigs, token files and exec plug-ins."""

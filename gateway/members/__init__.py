"""Reaching member clusters: endpoints, dialling, pools and health."""

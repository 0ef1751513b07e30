"""A load generator for any TLS server.

It runs on trio and uses none of the gateway's connection code, so that a fault in the server
cannot hide behind the same fault in the client that measures it.
"""

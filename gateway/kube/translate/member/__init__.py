"""What one member has: its versions, its fields, its release and its feature gates.

All that is remembered comes from the gateway's own questions, which it asks as some caller.
"""

"""Objects on their way between a caller and a member. All of this package is pure.

Start at `convert`, which has `to_member` and `to_caller`. `places` finds the fields that a member
may not honour, `review` applies the rules to them, and `undo` records what was changed.
"""

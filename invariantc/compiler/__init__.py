"""Expression in, schedule out. The compiler knows shapes, never data."""

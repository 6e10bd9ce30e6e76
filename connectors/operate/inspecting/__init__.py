"""Reading what a connector does and has done: `status`, `trace` and `parked`."""

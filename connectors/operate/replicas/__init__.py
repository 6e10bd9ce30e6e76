"""What an operator does with a connector that has a `[cluster]`. Imported only for one."""

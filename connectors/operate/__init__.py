"""What an operator does with a connector."""
